#include "controller/resource/hold.h"

#include "api/binding.h"
#include "base/text.h"
#include "controller/resource/internal.h"

struct key_hold {
    struct list_node node;
    struct key_state *state;
    void (*changed)(void *context);
    void *context;
    bool running;
};

static const struct resource *resource_of(const struct key_state *state)
{
    return informer_get(state->resources->runtime->caches.resources, state->node.key);
}

struct key_hold *key_hold_acquire(struct resources *resources, const struct pool *pool, const char *key,
                                  void (*changed)(void *context), void *context)
{
    struct object_key resource_key = object_key(pool->object.namespace, resource_name(pool->object.name, key).text);
    struct key_state *state = key_state_get(resources, resource_key.text);
    struct key_hold *hold = memory_new(struct key_hold);
    *hold = (struct key_hold){.state = state, .changed = changed, .context = context};
    if (!state->holds.length) {
        text_replace(&state->pool_key, pool->object.key);
        text_replace(&state->key, key);
        reconciler_enqueue(resources->reconciler, state->node.key);
    }
    list_append(&state->holds, &hold->node);
    return hold;
}

void key_hold_set_running(struct key_hold *hold, bool running)
{
    struct key_state *state = hold->state;
    bool had_work = state->running;
    state->running += running - hold->running;
    hold->running = running;
    const struct binding *binding = fleet_binding(state->resources->fleet, state->node.key);
    if (had_work && !state->running && binding && binding->instance->standing >= STANDING_DRAINING)
        reconciler_enqueue(state->resources->reconciler, state->node.key);
}

void key_hold_release(struct key_hold *hold)
{
    if (!hold)
        return;
    key_hold_set_running(hold, false);
    struct key_state *state = hold->state;
    list_remove(&hold->node);
    free(hold);
    if (!state->holds.length) {
        state->held_until = clock_wall(state->resources->runtime->process);
        reconciler_enqueue(state->resources->reconciler, state->node.key);
    }
}

struct instance *key_hold_instance(const struct key_hold *hold, int64_t *epoch)
{
    const struct resource *resource = resource_of(hold->state);
    if (!resource || hold->state->closing)
        return NULL;
    const struct binding *binding = resource_binding(hold->state->resources->fleet, resource);
    if (!binding || binding->epoch != resource->status.epoch ||
        !binding_is_live(resource, binding->instance->pod, binding_pool(binding)) ||
        binding->instance->standing >= STANDING_DRAINING)
        return NULL;
    *epoch = binding->epoch;
    return binding->instance;
}

struct cause key_hold_obstacle(const struct key_hold *hold)
{
    const struct resource *resource = resource_of(hold->state);
    const struct group *group = fleet_group(hold->state->resources->fleet, hold->state->pool_key);
    if (resource && resource->status.ready.present && !resource->status.ready.holds)
        return (struct cause){resource->status.ready.reason, resource->status.ready.message};
    if (!resource && group && !group->pool->keys.create_on_request)
        return (struct cause){"KeyNotFound", "the key has no KeyedResource, and the Pool says create: Never"};
    return (struct cause){REASON_WAITING, "waiting for the key's instance"};
}

void key_holds_notify(const struct key_state *state)
{
    list_for_each(hold, &state->holds, struct key_hold, node)
        hold->changed(hold->context);
}
