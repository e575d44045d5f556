#include "controller/instance/gateways.h"
#include "controller/instance/internal.h"

void fleet_start(struct term *term)
{
    struct fleet *fleet = term->fleet = memory_new(struct fleet);
    fleet->term = term;
    map_init(&fleet->groups, &term->process->hash_seed);
    map_init(&fleet->groups_by_name, &term->process->hash_seed);
    map_init(&fleet->instances, &term->process->hash_seed);
    map_init(&fleet->bindings, &term->process->hash_seed);
    fleet->reconciler = reconciler_new(term, "instance", instance_reconcile, fleet);
    informer_for_each(pool, term->caches.pools, struct pool)
        group_restore(fleet, pool);
    informer_for_each(pod, term->caches.pods, struct pod)
        instance_on_pod(fleet, NULL, pod);
    informer_for_each(resource, term->caches.resources, struct resource)
        binding_restore(fleet, resource);
    binding_restore_orphans(fleet);
    informer_for_each(pool, term->caches.pools, struct pool) {
        if (pool->object.deleting)
            group_on_pool(fleet, NULL, pool);
    }
    fleet->gateways = gateways_start(fleet);
    informer_subscribe(term->caches.pools, &fleet->pools, group_on_pool, fleet);
    informer_subscribe(term->caches.pods, &fleet->pods, instance_on_pod, fleet);
}

void fleet_stop(struct term *term)
{
    struct fleet *fleet = term->fleet;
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
    term->fleet = NULL;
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
