#include "gateway/routing/pool_load.h"

#include "base/metrics.h"
#include "base/text.h"

struct pool_load {
    struct metrics_collector collector;
    const struct pool_context *context;
    struct pool_metrics *metrics;
    char *namespace, *name;
    int in_flight, held;
    struct request_totals totals;
    instant listed_since; /* since 1970; 0 while the report leaves the pool out */
    instant changed_at;   /* monotonic */
    bool unreported;
};

static void collect(struct metrics_collector *collector)
{
    struct pool_load *load = container_of(collector, struct pool_load, collector);
    pool_metrics_set_load(load->metrics, load->in_flight, load->held);
}

struct pool_load *pool_load_new(const struct pool_context *context)
{
    const struct object *pool = &context->pool->object;
    struct pool_load *load = memory_new(struct pool_load);
    load->context = context;
    load->metrics = pool_metrics_new(context->process, pool);
    load->namespace = text_copy(pool->namespace);
    load->name = text_copy(pool->name);
    metrics_add_collector(context->process, &load->collector, collect);
    return load;
}

void pool_load_free(struct pool_load *load)
{
    metrics_remove_collector(&load->collector);
    pool_metrics_free(load->metrics);
    free(load->namespace);
    free(load->name);
    free(load);
}

struct pool_metrics *pool_load_metrics(const struct pool_load *load)
{
    return load->metrics;
}

static void mark_dirty(struct pool_load *load)
{
    if (load->unreported)
        return;
    const struct pool_context *context = load->context;
    load->unreported = true;
    if (!load->listed_since)
        load->listed_since = clock_wall(context->process);
    reporter_note(context->routing->reporter, context->pool->keys.present ? REPORT_AT_LEISURE : REPORT_SOON);
}

void pool_load_add_held(struct pool_load *load, int change)
{
    load->held += change;
    mark_dirty(load);
}

void pool_load_add_in_flight(struct pool_load *load, int change)
{
    load->in_flight += change;
    mark_dirty(load);
}

void pool_load_note_finished(struct pool_load *load, double seconds, bool long_lived)
{
    load->totals.finished++;
    if (long_lived)
        return;
    load->totals.timed++;
    load->totals.duration_sum += seconds;
    load->totals.duration_squares += seconds * seconds;
    pool_metrics_observe_duration(load->metrics, seconds);
}

int pool_load_held(const struct pool_load *load)
{
    return load->held;
}

bool pool_load_report(struct pool_load *load, bool delivered, struct report_pool *entry)
{
    instant now = clock_monotonic(load->context->process);
    if (load->unreported || load->in_flight || load->held || !delivered) {
        load->changed_at = now;
    } else if (now - load->changed_at >= REPORT_HEARTBEAT) {
        /* Its last totals have stood in the report for a heartbeat, so the controller has seen them. */
        load->listed_since = 0;
        load->totals = (struct request_totals){0};
    }
    load->unreported = false;
    *entry = (struct report_pool){load->namespace, load->name,      load->listed_since,
                                  load->totals,    load->in_flight, load->held};
    return load->listed_since;
}
