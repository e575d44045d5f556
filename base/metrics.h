/*
 * Prometheus metrics. Describe a family in a constant `struct metric`; it joins a process's output with its first
 * series. Looking a series up hashes its labels, so a hot path keeps the pointer, which stays valid until
 * series_remove.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"

#define METRIC_MAX_LABELS 3

enum metric_type { METRIC_COUNTER, METRIC_GAUGE, METRIC_HISTOGRAM /* of seconds, from 0.5 ms to 1 min */ };

struct metric {
    const char *name, *help;
    enum metric_type type;
    const char *labels[METRIC_MAX_LABELS];
};

struct process;
struct series;

struct series *metric_series_of(struct process *process, const struct metric *metric,
                                const char *const values[METRIC_MAX_LABELS]);
/* One value for each label; NULL for a family without labels. */
#define metric_series(process, metric, ...) \
    metric_series_of(process, metric, (const char *const[METRIC_MAX_LABELS]){__VA_ARGS__})

void series_add(struct series *series, double amount);
void series_set(struct series *series, double value);
void series_observe(struct series *series, double seconds);
/* Takes NULL. */
void series_remove(struct series *series);
/* Removes every series of a family. */
void metric_reset(struct process *process, const struct metric *metric);

/* Called before each scrape, to set gauges that are cheaper to read than to keep current. */
struct metrics_collector {
    struct list_node node;
    void (*collect)(struct metrics_collector *collector);
};

void metrics_add_collector(struct process *process, struct metrics_collector *collector,
                           void (*collect)(struct metrics_collector *collector));
void metrics_remove_collector(struct metrics_collector *collector);
void metrics_render(struct process *process, struct buffer *out);

/* A process's registry. Freeing it removes the series that are left. */
struct metrics *metrics_new(const struct hash_seed *seed);
void metrics_free(struct metrics *metrics);
