/* Turns events into pools to reconcile, and exports what is known of each. */
#include "controller/pool/pools.h"

#include "api/resource.h"
#include "controller/pool/internal.h"
#include "controller/pool/policies.h"
#include "controller/pool/revisions.h"

static const struct metric instances = {
    "berth_pool_instances", "Instances of a pool.", METRIC_GAUGE, {"namespace", "pool", "state"}};
static const struct metric desired = {
    "berth_pool_desired_instances", "Instances that a pool should have.", METRIC_GAUGE, {"namespace", "pool"}};
static const struct metric load = {
    "berth_pool_load", "Concurrent requests that a pool provides for.", METRIC_GAUGE, {"namespace", "pool"}};
static const struct metric waiting = {
    "berth_pool_waiting_keys", "Keys that wait for an instance.", METRIC_GAUGE, {"namespace", "pool"}};
static const struct metric ready = {
    "berth_pool_ready", "1 if a pool's Ready condition holds, else 0.", METRIC_GAUGE, {"namespace", "pool"}};

static void reset_metrics(struct process *process)
{
    const struct metric *all[] = {&instances, &desired, &load, &waiting, &ready};
    for (size_t i = 0; i < ARRAY_LENGTH(all); i++)
        metric_reset(process, all[i]);
}

static void collect(struct metrics_collector *collector)
{
    static const enum instance_state states[STANDING_LEAVING] = {INSTANCE_STARTING, INSTANCE_IDLE, INSTANCE_BUSY,
                                                                 INSTANCE_DRAINING};
    const struct pools *pools = container_of(collector, struct pools, collector);
    const struct runtime *runtime = pools->runtime;
    reset_metrics(runtime->process);
    informer_for_each(pool, runtime->caches.pools, struct pool) {
        const char *namespace = pool->object.namespace;
        const char *name = pool->object.name;
        const struct group *group = fleet_group(pools->fleet, pool->object.key);
        series_set(metric_series(runtime->process, &ready, namespace, name), pool->status.ready.holds);
        if (!group || !group->sizing)
            continue;
        for (size_t i = 0; i < ARRAY_LENGTH(states); i++)
            series_set(metric_series(runtime->process, &instances, namespace, name, instance_state_name(states[i])),
                       (double)(group->instances[AGE_CURRENT][i].length + group->instances[AGE_OLD][i].length));
        series_set(metric_series(runtime->process, &desired, namespace, name), group->sizing->desired);
        series_set(metric_series(runtime->process, &load, namespace, name), group->sizing->load);
        series_set(metric_series(runtime->process, &waiting, namespace, name), (double)group->waiting_keys.length);
    }
}

static void on_pool(void *context, const void *before, const void *after)
{
    const struct object *pool = after ? after : before;
    reconciler_enqueue(((struct pools *)context)->reconciler, pool->key);
}

/* The count in the status follows resources, and one that arrives or is bound shows that a burst is still going on. */
static void on_resource(void *context, const void *before, const void *after)
{
    struct pools *pools = context;
    const struct resource *old = before;
    const struct resource *resource = after;
    bool arriving =
        resource && (!old || (old->status.phase != RESOURCE_READY && resource->status.phase == RESOURCE_READY));
    if (old && resource && !arriving)
        return;
    struct group *group = fleet_group(pools->fleet, resource_pool_key(after ? after : before));
    if (!group)
        return;
    if (arriving)
        group->claimed_at = clock_monotonic(pools->runtime->process);
    reconciler_enqueue(pools->reconciler, group->key);
}

static void on_group_stirred(void *context, struct group *group)
{
    reconciler_enqueue(((struct pools *)context)->reconciler, group->key);
}

/* A new spec, or the quota that a pod has freed, may end a refusal. */
static void on_group_changed(void *context, struct group *group)
{
    if (group && group->sizing) {
        for (int age = 0; age < AGE_COUNT; age++) {
            group->sizing->creates[age].refusals = 0;
            group->sizing->creates[age].create_after = 0;
        }
        on_group_stirred(context, group);
    }
}

static void on_instance_gone(void *context, struct instance *instance)
{
    on_group_changed(context, instance->group);
}

static void on_group_gone(UNUSED void *context, struct group *group)
{
    if (!group->sizing)
        return;
    surplus_set(&group->sizing->surplus, 0, 0);
    for (int age = 0; age < AGE_COUNT; age++)
        free(group->sizing->creates[age].refusal);
    free(group->sizing);
    group->sizing = NULL;
}

struct pools *pools_start(const struct runtime *runtime, struct fleet *fleet)
{
    struct pools *pools = memory_new(struct pools);
    *pools = (struct pools){
        .runtime = runtime,
        .fleet = fleet,
        /* First, so that a new Pool's policy is sent before its pods are. */
        .network_policies = network_policies_start(runtime),
        .resources_by_pool = informer_index(runtime->caches.resources, resource_pool_key),
        .listener = {.context = pools,
                     .instance_gone = on_instance_gone,
                     .group_changed = on_group_changed,
                     .group_stirred = on_group_stirred,
                     .group_gone = on_group_gone},
    };
    pools->reconciler = reconciler_new(runtime, "pool", pool_reconcile, pools);
    pools->budgets = budgets_start(runtime, pools->reconciler);
    pools->revisions = revisions_start(runtime, fleet, pools->reconciler);
    growths_init(pools);
    fleet_listen(fleet, &pools->listener);
    informer_subscribe(runtime->caches.pools, &pools->pool_events, on_pool, pools);
    informer_subscribe(runtime->caches.resources, &pools->resource_events, on_resource, pools);
    metrics_add_collector(runtime->process, &pools->collector, collect);
    informer_for_each(pool, runtime->caches.pools, struct pool)
        on_pool(pools, NULL, pool);
    return pools;
}

bool pools_creating(const struct pools *pools)
{
    return pools->creates_in_flight > 0;
}

void pools_stop(struct pools *pools)
{
    metrics_remove_collector(&pools->collector);
    reset_metrics(pools->runtime->process);
    informer_unsubscribe(&pools->pool_events);
    informer_unsubscribe(&pools->resource_events);
    fleet_each_group(pools->fleet, on_group_gone, pools);
    fleet_unlisten(&pools->listener);
    growths_free(pools);
    revisions_free(pools->revisions);
    policies_free(pools->budgets);
    policies_free(pools->network_policies);
    reconciler_free(pools->reconciler);
    free(pools);
}
