#include "base/metrics.h"

#include "base/process.h"
#include "base/text.h"

static const double bounds[] = {0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60};

struct metrics {
    struct map families; /* by name */
    struct list in_order, collectors;
};

struct family {
    struct map_node node;
    struct list_node in_order;
    const struct metric *metric;
    struct map series;
};

struct series {
    struct map_node node;
    struct family *family;
    char *labels; /* as written between the braces */
    double value; /* a histogram's sum */
    uint64_t buckets[];
};

struct metrics *metrics_new(const struct hash_seed *seed)
{
    struct metrics *metrics = memory_new(struct metrics);
    map_init(&metrics->families, seed);
    return metrics;
}

static void clear_family(struct family *family)
{
    map_for_each(series, &family->series, struct series, node)
        series_remove(series);
}

void metrics_free(struct metrics *metrics)
{
    map_clear(&metrics->families);
    list_for_each(family, &metrics->in_order, struct family, in_order) {
        clear_family(family);
        free(family);
    }
    free(metrics);
}

static struct family *family_of(struct metrics *metrics, const struct metric *metric)
{
    struct family *family = map_get(&metrics->families, metric->name, struct family, node);
    if (family)
        return family;
    family = memory_new(struct family);
    family->metric = metric;
    map_init(&family->series, metrics->families.seed);
    map_insert(&metrics->families, &family->node, metric->name);
    list_append(&metrics->in_order, &family->in_order);
    return family;
}

static void append_label(struct buffer *out, const char *name, const char *value)
{
    buffer_append_text(out, out->length ? "," : "");
    buffer_append_text(out, name);
    buffer_append_text(out, "=\"");
    for (const char *at = value; *at; at++) {
        size_t plain = strcspn(at, "\n\"\\");
        utf8_repair(out, (struct slice){at, plain});
        if (!*(at += plain))
            break;
        buffer_printf(out, "\\%c", *at == '\n' ? 'n' : *at);
    }
    buffer_append_text(out, "\"");
}

struct series *metric_series_of(struct process *process, const struct metric *metric,
                                const char *const values[METRIC_MAX_LABELS])
{
    struct family *family = family_of(process->metrics, metric);
    AUTO_BUFFER struct buffer labels = {0};
    buffer_reserve(&labels, 63);
    for (size_t i = 0; i < METRIC_MAX_LABELS && metric->labels[i]; i++)
        append_label(&labels, metric->labels[i], values[i] ? values[i] : "");
    struct series *series = map_get(&family->series, labels.data, struct series, node);
    if (series)
        return series;
    size_t bucket_count = metric->type == METRIC_HISTOGRAM ? ARRAY_LENGTH(bounds) + 1 : 0;
    series = memory_zeroed(sizeof *series + bucket_count * sizeof(uint64_t));
    series->family = family;
    series->labels = buffer_take(&labels);
    map_insert(&family->series, &series->node, series->labels);
    return series;
}

void series_add(struct series *series, double amount)
{
    series->value += amount;
}

void series_set(struct series *series, double value)
{
    series->value = value;
}

void series_observe(struct series *series, double seconds)
{
    size_t bucket = 0;
    while (bucket < ARRAY_LENGTH(bounds) && seconds > bounds[bucket])
        bucket++;
    series->buckets[bucket]++;
    series->value += seconds;
}

void series_remove(struct series *series)
{
    if (!series)
        return;
    map_remove(&series->family->series, &series->node);
    free(series->labels);
    free(series);
}

void metric_reset(struct process *process, const struct metric *metric)
{
    clear_family(family_of(process->metrics, metric));
}

void metrics_add_collector(struct process *process, struct metrics_collector *collector,
                           void (*collect)(struct metrics_collector *collector))
{
    *collector = (struct metrics_collector){.collect = collect};
    list_append(&process->metrics->collectors, &collector->node);
}

void metrics_remove_collector(struct metrics_collector *collector)
{
    list_remove(&collector->node);
}

static void render_sample(struct buffer *out, const struct series *series, const char *suffix, double value)
{
    if (*series->labels)
        buffer_printf(out, "%s%s{%s} %.15g\n", series->family->metric->name, suffix, series->labels, value);
    else
        buffer_printf(out, "%s%s %.15g\n", series->family->metric->name, suffix, value);
}

static void render_histogram(struct buffer *out, const struct series *series)
{
    double count = 0;
    for (size_t i = 0; i <= ARRAY_LENGTH(bounds); i++) {
        count += (double)series->buckets[i];
        buffer_printf(out, "%s_bucket{%s%s", series->family->metric->name, series->labels, *series->labels ? "," : "");
        if (i < ARRAY_LENGTH(bounds))
            buffer_printf(out, "le=\"%g\"} %.0f\n", bounds[i], count);
        else
            buffer_printf(out, "le=\"+Inf\"} %.0f\n", count);
    }
    render_sample(out, series, "_sum", series->value);
    render_sample(out, series, "_count", count);
}

void metrics_render(struct process *process, struct buffer *out)
{
    static const char *const type_names[] = {"counter", "gauge", "histogram"};
    list_for_each(collector, &process->metrics->collectors, struct metrics_collector, node)
        collector->collect(collector);
    list_for_each(family, &process->metrics->in_order, struct family, in_order) {
        const struct metric *metric = family->metric;
        if (!family->series.count)
            continue;
        buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                      type_names[metric->type]);
        map_for_each(series, &family->series, struct series, node) {
            if (metric->type == METRIC_HISTOGRAM)
                render_histogram(out, series);
            else
                render_sample(out, series, "", series->value);
        }
    }
}
