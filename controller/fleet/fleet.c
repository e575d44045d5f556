#include "controller/fleet/gateways.h"
#include "controller/fleet/internal.h"

struct fleet *fleet_start(const struct runtime *runtime, int64_t last_epoch)
{
    struct fleet *fleet = memory_new(struct fleet);
    fleet->last_epoch = last_epoch;
    fleet->runtime = runtime;
    map_init(&fleet->groups, &runtime->process->hash_seed);
    map_init(&fleet->groups_by_name, &runtime->process->hash_seed);
    map_init(&fleet->instances, &runtime->process->hash_seed);
    map_init(&fleet->bindings, &runtime->process->hash_seed);
    fleet->reconciler = reconciler_new(runtime, "instance", instance_reconcile, fleet);
    informer_for_each(pool, runtime->caches.pools, struct pool)
        group_restore(fleet, pool);
    informer_for_each(pod, runtime->caches.pods, struct pod)
        instance_on_pod(fleet, NULL, pod);
    informer_for_each(resource, runtime->caches.resources, struct resource)
        binding_restore(fleet, resource);
    binding_restore_orphans(fleet);
    informer_for_each(pool, runtime->caches.pools, struct pool) {
        if (pool->object.deleting)
            group_on_pool(fleet, NULL, pool);
    }
    fleet->gateways = gateways_start(fleet);
    informer_subscribe(runtime->caches.pools, &fleet->pools, group_on_pool, fleet);
    informer_subscribe(runtime->caches.pods, &fleet->pods, instance_on_pod, fleet);
    return fleet;
}

int64_t fleet_last_epoch(const struct fleet *fleet)
{
    return fleet->last_epoch;
}

void fleet_stop(struct fleet *fleet)
{
    informer_unsubscribe(&fleet->pools);
    informer_unsubscribe(&fleet->pods);
    gateways_free(fleet->gateways);
    optional_cache_free(fleet->nodes);
    fleet->nodes = NULL;
    map_for_each(instance, &fleet->instances, struct instance, node)
        instance_forget(instance);
    map_for_each(group, &fleet->groups, struct group, node)
        group_free(group);
    reconciler_free(fleet->reconciler);
    free(fleet);
}

struct group *fleet_group(const struct fleet *fleet, const char *pool_key)
{
    struct group *group = map_get(&fleet->groups_by_name, pool_key, struct group, name_node);
    return group && group->pool ? group : NULL;
}

void fleet_each_group(const struct fleet *fleet, void (*visit)(void *context, struct group *group), void *context)
{
    map_for_each(group, &fleet->groups, struct group, node)
        visit(context, group);
}

struct instance *fleet_instance(const struct fleet *fleet, const char *pod_uid)
{
    return map_get(&fleet->instances, pod_uid, struct instance, node);
}

void fleet_listen(struct fleet *fleet, struct fleet_listener *listener)
{
    list_append(&fleet->listeners, &listener->node);
}

void fleet_unlisten(struct fleet_listener *listener)
{
    list_remove(&listener->node);
}
