/* Keeps the outcomes of each pool and instance, and tells an instance what follows from them. */
#include "controller/fleet/outliers.h"

#include "base/metrics.h"
#include "controller/fleet/reliability.h"

#define RETRIES_FOR_DOUBT 2

static const struct metric failing_total = {"berth_instances_failing_total",
                                            "Instances that were given up because they failed where others succeeded.",
                                            METRIC_COUNTER};

struct outliers {
    const struct runtime *runtime;
    struct fleet_listener listener;
    struct map pools, instances; /* by UID, which they borrow */
};

struct pool_outcomes {
    struct map_node node;
    struct outcome_counts counts;
};

struct instance_outcomes {
    struct map_node node;
    struct reliability reliability;
};

static struct outcome_counts *counts_of(struct outliers *outliers, const struct instance *instance)
{
    const char *uid = pool_state_uid(instance_pool_state(instance));
    struct pool_outcomes *outcomes = map_get(&outliers->pools, uid, struct pool_outcomes, node);
    if (!outcomes) {
        outcomes = memory_new(struct pool_outcomes);
        map_insert(&outliers->pools, &outcomes->node, uid);
    }
    return &outcomes->counts;
}

static struct reliability *reliability_of(struct outliers *outliers, const struct instance *instance)
{
    struct instance_outcomes *outcomes =
        map_get(&outliers->instances, instance_uid(instance), struct instance_outcomes, node);
    if (!outcomes) {
        outcomes = memory_new(struct instance_outcomes);
        map_insert(&outliers->instances, &outcomes->node, instance_uid(instance));
    }
    return &outcomes->reliability;
}

/* Both kinds of record begin with their node. */
static void forget(struct map *records, struct map_node *node)
{
    if (node)
        map_remove(records, node);
    free(node);
}

static void on_pool_gone(void *context, struct pool_state *state)
{
    struct outliers *outliers = context;
    forget(&outliers->pools, map_find(&outliers->pools, pool_state_uid(state)));
}

static void on_instance_gone(void *context, struct instance *instance, UNUSED struct pool_state *former)
{
    struct outliers *outliers = context;
    forget(&outliers->instances, map_find(&outliers->instances, instance_uid(instance)));
}

struct outliers *outliers_new(const struct runtime *runtime, struct notifier *notifier)
{
    struct outliers *outliers = memory_new(struct outliers);
    *outliers =
        (struct outliers){runtime, {.context = outliers, .pool_gone = on_pool_gone, .instance_gone = on_instance_gone}};
    map_init(&outliers->pools, &runtime->process->hash_seed);
    map_init(&outliers->instances, &runtime->process->hash_seed);
    notifier_listen(notifier, &outliers->listener);
    return outliers;
}

void outliers_free(struct outliers *outliers)
{
    fleet_unlisten(&outliers->listener);
    map_for_each(outcomes, &outliers->pools, struct pool_outcomes, node)
        forget(&outliers->pools, &outcomes->node);
    map_for_each(outcomes, &outliers->instances, struct instance_outcomes, node)
        forget(&outliers->instances, &outcomes->node);
    free(outliers);
}

static bool can_be_judged(const struct instance *instance)
{
    return instance_pool(instance) && !instance_is_leaving(instance);
}

static bool has_usable_peer(const struct instance *instance)
{
    instance_for_each_in(peer, instance_pool_state(instance), SET_SERVING) {
        if (peer != instance && instance_takes_work(peer))
            return true;
    }
    return false;
}

static void give_up(const struct outliers *outliers, struct instance *instance, const char *what)
{
    const struct runtime *runtime = outliers->runtime;
    const struct object *pod = &instance_pod(instance)->object;
    series_add(metric_series(runtime->process, &failing_total, NULL), 1);
    log_warn(runtime->process, "replacing an instance that fails where others succeed", "pod", pod->key, "fails", what);
    kube_event(runtime->events, &instance_pool(instance)->object, EVENT_WARNING, "InstanceFailing",
               "Instance %s fails %s that succeed on others: replacing it", pod->name, what);
    instance_mark_failing(instance);
}

static void judge(struct outliers *outliers, struct instance *instance)
{
    if (!instance_is_failing(instance) && can_be_judged(instance) &&
        reliability_condemns(reliability_of(outliers, instance), counts_of(outliers, instance)))
        give_up(outliers, instance, "handler calls");
}

void outliers_note_success(struct outliers *outliers, struct instance *instance, struct instance *failed_on)
{
    if (!instance_pool_state(instance))
        return;
    reliability_note_success(reliability_of(outliers, instance), counts_of(outliers, instance));
    if (instance_is_suspect(instance))
        instance_set_track_record(instance, (struct track_record){0});
    if (failed_on && failed_on != instance && instance_pool_state(failed_on) == instance_pool_state(instance)) {
        reliability_note_success_elsewhere(reliability_of(outliers, failed_on));
        judge(outliers, failed_on);
    }
}

void outliers_note_failure(struct outliers *outliers, struct instance *instance, bool first_try)
{
    if (!can_be_judged(instance) || !instance_is_ready(instance))
        return;
    instant now = clock_monotonic(outliers->runtime->process);
    struct reliability *reliability = reliability_of(outliers, instance);
    reliability_note_failure(reliability, counts_of(outliers, instance), first_try, has_usable_peer(instance), now);
    instance_set_track_record(instance, (struct track_record){
                                            .failed_at = now,
                                            .rests_until = reliability->rests_until,
                                            .first_try_failed = reliability->failures > 0,
                                            .retry_failed = reliability->failed_retries > 0,
                                            .retries_keep_failing = reliability->failed_retries >= RETRIES_FOR_DOUBT,
                                        });
    judge(outliers, instance);
}

void outliers_note_unreachable(struct outliers *outliers, struct instance *instance)
{
    if (!can_be_judged(instance) || !has_usable_peer(instance))
        return;
    give_up(outliers, instance, "connections");
    instance_drain(instance);
}
