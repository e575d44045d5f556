/* Turns events into keys to reconcile. */
#include "controller/resource/resources.h"

#include "controller/resource/internal.h"

#include <assert.h>

static void enqueue_object(void *context, const void *object)
{
    reconciler_enqueue(((struct resources *)context)->reconciler, ((const struct object *)object)->key);
}

static void on_resource(void *context, const void *before, const void *after)
{
    struct resources *resources = context;
    enqueue_object(resources, after ? after : before);
    struct key_state *state = after ? NULL : key_state_find(resources, ((const struct object *)before)->key);
    if (state)
        state->pool_deleted = false;
    if (before && after)
        resource_announce(resources->runtime, before, after);
}

static void note_pool_deleted(void *context, const void *object)
{
    const struct resource *resource = object;
    if (resource->owner_uid)
        return;
    key_state_get(context, resource->object.key)->pool_deleted = true;
    enqueue_object(context, resource);
}

static void on_pool(void *context, const void *before, const void *after)
{
    struct resources *resources = context;
    const struct object *pool = after ? after : before;
    assert(pool);
    const struct pool *old = before;
    const struct pool *new = after;
    if (old && !old->object.deleting && (!new || (new->object.deleting && !new->orphans)))
        informer_index_each(resources->by_pool, pool->key, note_pool_deleted, resources);
    if (!object_spec_changed(before, after))
        return;
    informer_index_each(resources->by_pool, pool->key, enqueue_object, resources);
    map_for_each(state, &resources->states, struct key_state, node) {
        if (state->holds.length && strcmp(state->pool_key, pool->key) == 0)
            reconciler_enqueue(resources->reconciler, state->node.key);
    }
}

static void on_binding_changed(void *context, struct binding *binding)
{
    reconciler_enqueue(((struct resources *)context)->reconciler, binding->node.key);
}

static void on_binding_gone(void *context, struct binding *binding)
{
    struct key_state *state = key_state_find(context, binding->node.key);
    if (state)
        key_call_interrupt(state, binding);
    on_binding_changed(context, binding);
}

static void on_group_stirred(void *context, struct group *group)
{
    if (group->waiting_keys.length && group_pick(group))
        reconciler_enqueue(((struct resources *)context)->placer, group->key);
}

static void on_obstacle_changed(void *context, struct group *group)
{
    list_for_each(state, &group->waiting_keys, struct key_state, queue_node)
        reconciler_enqueue(((struct resources *)context)->reconciler, state->node.key);
}

static void on_group_gone(void *context, struct group *group)
{
    on_obstacle_changed(context, group);
    list_for_each(state, &group->waiting_keys, struct key_state, queue_node)
        list_remove(&state->queue_node);
}

static int older_first(const void *a, const void *b)
{
    const struct object *first = *(const struct object *const *)a;
    const struct object *second = *(const struct object *const *)b;
    return (first->created_at > second->created_at) - (first->created_at < second->created_at);
}

/* Oldest first, so that keys that were waiting keep their order across terms. */
static void enqueue_all(struct resources *resources)
{
    const struct runtime *runtime = resources->runtime;
    AUTO_FREE const struct object **all =
        memory_new_array(const struct object *, informer_count(runtime->caches.resources));
    size_t count = 0;
    informer_for_each(object, runtime->caches.resources, struct object)
        all[count++] = object;
    qsort(all, count, sizeof(const struct object *), older_first);
    for (size_t i = 0; i < count; i++)
        enqueue_object(resources, all[i]);
    fleet_announce_bindings(resources->fleet);
}

struct resources *resources_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers)
{
    struct resources *resources = memory_new(struct resources);
    *resources = (struct resources){
        .runtime = runtime,
        .fleet = fleet,
        .handlers = handlers,
        .states.seed = &runtime->process->hash_seed,
        .reconciler = reconciler_new(runtime, "keyedresource", resource_reconcile, resources),
        .placer = reconciler_new(runtime, "placement", placer_reconcile, resources),
        .closer = closer_start(runtime, fleet, handlers),
        .by_pool = informer_index(runtime->caches.resources, resource_pool_key),
        .listener = {.context = resources,
                     .group_stirred = on_group_stirred,
                     .obstacle_changed = on_obstacle_changed,
                     .group_gone = on_group_gone,
                     .binding_changed = on_binding_changed,
                     .binding_gone = on_binding_gone},
    };
    fleet_listen(fleet, &resources->listener);
    informer_subscribe(runtime->caches.resources, &resources->resource_events, on_resource, resources);
    informer_subscribe(runtime->caches.pools, &resources->pool_events, on_pool, resources);
    enqueue_all(resources);
    return resources;
}

void resources_flush(struct resources *resources)
{
    resources->flushing = true;
    map_for_each(state, &resources->states, struct key_state, node)
        reconciler_enqueue(resources->reconciler, state->node.key);
}

void resources_stop(struct resources *resources)
{
    informer_unsubscribe(&resources->resource_events);
    informer_unsubscribe(&resources->pool_events);
    fleet_unlisten(&resources->listener);
    closer_free(resources->closer);
    map_for_each(state, &resources->states, struct key_state, node)
        key_state_free(state);
    reconciler_free(resources->placer);
    reconciler_free(resources->reconciler);
    free(resources);
}
