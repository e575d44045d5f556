/* Describes the pools' metric families, and fills them. */
#include "controller/pool/pool_metrics.h"

#include "api/ledger.h"
#include "base/metrics.h"

static const struct metric instances_gauge = {
    "berth_pool_instances", "Instances of a pool.", METRIC_GAUGE, {"namespace", "pool", "state"}};
static const struct metric desired_gauge = {
    "berth_pool_desired_instances", "Instances that a pool should have.", METRIC_GAUGE, {"namespace", "pool"}};
static const struct metric load_gauge = {
    "berth_pool_load", "Concurrent requests that a pool provides for.", METRIC_GAUGE, {"namespace", "pool"}};
static const struct metric waiting_gauge = {
    "berth_pool_waiting_keys", "Keys that wait for an instance.", METRIC_GAUGE, {"namespace", "pool"}};
static const struct metric ready_gauge = {
    "berth_pool_ready", "1 if a pool's Ready condition holds, else 0.", METRIC_GAUGE, {"namespace", "pool"}};
static const struct metric queued_gauge = {
    "berth_pool_queued_tasks", "Tasks that wait for a slot.", METRIC_GAUGE, {"namespace", "pool"}};
static const struct metric seconds_total = {"berth_pool_instance_seconds_total",
                                            "Time that a pool's instances have spent in a state.",
                                            METRIC_COUNTER,
                                            {"namespace", "pool", "state"}};
static const struct metric key_starts_total = {"berth_pool_key_starts_total",
                                               "Keys that got an instance: one that was ready (warm), one that they "
                                               "waited for (cold), or one made for their volume (wake).",
                                               METRIC_COUNTER,
                                               {"namespace", "pool", "start"}};
static const struct metric task_starts_total = {
    "berth_pool_task_starts_total",
    "Tasks without a key that began on an instance that was ready (warm), or on one that they waited for (cold).",
    METRIC_COUNTER,
    {"namespace", "pool", "start"}};

static const char *phase_name(enum instance_phase phase)
{
    static const enum instance_state labels[PHASE_TERMINATING] = {INSTANCE_STARTING, INSTANCE_IDLE, INSTANCE_BUSY,
                                                                  INSTANCE_DRAINING};
    return phase == PHASE_TERMINATING ? "terminating" : instance_state_name(labels[phase]);
}

void pool_metrics_reset(struct process *process)
{
    const struct metric *all[] = {&instances_gauge, &desired_gauge, &load_gauge,       &waiting_gauge,    &ready_gauge,
                                  &queued_gauge,    &seconds_total, &key_starts_total, &task_starts_total};
    for (size_t i = 0; i < ARRAY_LENGTH(all); i++)
        metric_reset(process, all[i]);
}

void pool_metrics_set_ready(struct process *process, const struct pool *pool)
{
    series_set(metric_series(process, &ready_gauge, pool->object.namespace, pool->object.name),
               pool->status.ready.holds);
}

void pool_metrics_set_size(struct process *process, const struct pool_state *state, int desired, double load)
{
    const char *namespace = pool_state_pool(state)->object.namespace;
    const char *name = pool_state_pool(state)->object.name;
    for (enum instance_phase phase = 0; phase < PHASE_TERMINATING; phase++)
        series_set(metric_series(process, &instances_gauge, namespace, name, phase_name(phase)),
                   pool_state_total(state, phase));
    series_set(metric_series(process, &desired_gauge, namespace, name), desired);
    series_set(metric_series(process, &load_gauge, namespace, name), load);
    series_set(metric_series(process, &waiting_gauge, namespace, name), pool_state_figures(state)->demand[DEMAND_KEYS]);
    series_set(metric_series(process, &queued_gauge, namespace, name), pool_state_figures(state)->queued_tasks);
}

/* Each series that the pool can have is there from 0, because Prometheus sees no increase in a first sample. */
void pool_metrics_set_cost(struct process *process, const struct pool_state *state)
{
    static const char *const start_names[START_KIND_COUNT] = {"warm", "cold", "wake"};
    const struct pool *pool = pool_state_pool(state);
    const char *namespace = pool->object.namespace;
    const char *name = pool->object.name;
    for (enum instance_phase phase = 0; phase < PHASE_COUNT; phase++)
        series_set(metric_series(process, &seconds_total, namespace, name, phase_name(phase)),
                   (double)pool_state_time_in(state, phase) / SECOND);
    if (!pool->keys.present && !pool->tasks.present)
        return;
    const struct metric *metric = pool->keys.present ? &key_starts_total : &task_starts_total;
    const uint64_t *starts = pool_state_figures(state)->starts[pool->keys.present ? WORK_KEY : WORK_TASK];
    for (enum start_kind start = 0; start < START_KIND_COUNT; start++) {
        if (start != START_WAKE || pool_has_volumes(pool))
            series_set(metric_series(process, metric, namespace, name, start_names[start]), (double)starts[start]);
    }
}
