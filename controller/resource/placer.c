/* Gives instances to the keys that wait for one, first come, first served. */
#include "base/text.h"
#include "controller/resource/internal.h"

static void place(struct resources *resources, struct group *group)
{
    struct key_state *state;
    struct instance *instance;
    while ((state = list_first(&group->waiting_keys, struct key_state, queue_node)) && (instance = group_pick(group))) {
        list_remove(&state->queue_node);
        struct instance *other = state->failed_on ? group_pick_other(group, state->failed_on) : NULL;
        /* What has changed since it queued has also queued it for a reconcile, which may not have run yet. */
        const struct resource *resource = informer_get(resources->runtime->caches.resources, state->node.key);
        if (resource && !resource->object.error && !resource->object.deleting && group->pool->keys.present &&
            resource->status.phase == RESOURCE_PENDING && !fleet_binding(group->fleet, state->node.key))
            binding_claim(other ? other : instance, resource);
        reconciler_enqueue(resources->reconciler, state->node.key);
    }
}

void placer_enqueue(struct key_state *state, struct group *group)
{
    list_append(&group->waiting_keys, &state->queue_node);
    group_note_work(group);
    place(state->resources, group);
    group_stir(group);
}

void placer_dequeue(struct key_state *state)
{
    if (!state->queue_node.list)
        return;
    struct group *group = container_of(state->queue_node.list, struct group, waiting_keys);
    list_remove(&state->queue_node);
    group_stir(group);
}

void placer_reconcile(void *context, const char *pool_key, struct work *work)
{
    struct resources *resources = context;
    struct group *group = fleet_group(resources->fleet, pool_key);
    if (group)
        place(resources, group);
    work_done(work);
}
