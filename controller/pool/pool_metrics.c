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

void pool_metrics_reset(struct process *process)
{
    const struct metric *all[] = {&instances_gauge, &desired_gauge, &load_gauge, &waiting_gauge, &ready_gauge};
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
    static const enum instance_state labels[PHASE_TERMINATING] = {INSTANCE_STARTING, INSTANCE_IDLE, INSTANCE_BUSY,
                                                                  INSTANCE_DRAINING};
    const char *namespace = pool_state_pool(state)->object.namespace;
    const char *name = pool_state_pool(state)->object.name;
    for (enum instance_phase phase = 0; phase < PHASE_TERMINATING; phase++)
        series_set(metric_series(process, &instances_gauge, namespace, name, instance_state_name(labels[phase])),
                   pool_state_total(state, phase));
    series_set(metric_series(process, &desired_gauge, namespace, name), desired);
    series_set(metric_series(process, &load_gauge, namespace, name), load);
    series_set(metric_series(process, &waiting_gauge, namespace, name), pool_state_figures(state)->demand[DEMAND_KEYS]);
}
