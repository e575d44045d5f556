/* Keeps the holds of each key, and when the last one ended. */
#include "controller/resource/key_hold.h"

#include "api/binding.h"
#include "base/text.h"
#include "controller/resource/decide.h"
#include "controller/volume/volumes.h"

struct key_holds {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct volumes *volumes;
    const struct closer *closer;
    struct reconciler *keys;
    struct map held; /* by the resource's namespace/name */
};

struct held_key {
    struct map_node node;
    struct key_holds *owner;
    struct list holds;
    char *pool_key, *key;
    instant held_until;
    int running; /* of the holds */
    bool closing;
    char resource_key[];
};

struct key_hold {
    struct list_node node;
    struct held_key *held;
    void (*changed)(void *context);
    void *context;
    struct active_key *volume; /* or NULL */
    bool running;
};

static struct held_key *find_held(const struct key_holds *holds, const char *resource_key)
{
    return map_get(&holds->held, resource_key, struct held_key, node);
}

static struct held_key *held_for(struct key_holds *holds, const char *resource_key)
{
    struct held_key *held = find_held(holds, resource_key);
    if (!held) {
        size_t size = strlen(resource_key) + 1;
        held = memory_zeroed(sizeof *held + size);
        held->owner = holds;
        map_insert(&holds->held, &held->node, memcpy(held->resource_key, resource_key, size));
    }
    return held;
}

static void held_free(struct held_key *held)
{
    map_remove(&held->owner->held, &held->node);
    free(held->pool_key);
    free(held->key);
    free(held);
}

static void enqueue(const struct held_key *held)
{
    reconciler_enqueue(held->owner->keys, held->resource_key);
}

static const struct resource *resource_of(const struct held_key *held)
{
    return informer_get(held->owner->runtime->caches.resources, held->resource_key);
}

struct key_hold *key_hold_acquire(struct key_holds *holds, const struct pool *pool, const char *key,
                                  void (*changed)(void *context), void *context)
{
    struct held_key *held = held_for(holds, resource_cache_key(pool, key).text);
    struct key_hold *hold = memory_new(struct key_hold);
    *hold = (struct key_hold){
        .held = held, .changed = changed, .context = context, .volume = volumes_hold(holds->volumes, pool, key)};
    if (!held->holds.length) {
        text_replace(&held->pool_key, pool->object.key);
        text_replace(&held->key, key);
        enqueue(held);
    }
    list_append(&held->holds, &hold->node);
    return hold;
}

void key_hold_set_running(struct key_hold *hold, bool running)
{
    struct held_key *held = hold->held;
    bool had_work = held->running;
    held->running += running - hold->running;
    hold->running = running;
    const struct binding *binding = fleet_binding(held->owner->fleet, held->resource_key);
    if (had_work && !held->running && binding && instance_is_leaving(binding_instance(binding)))
        enqueue(held);
}

void key_hold_release(struct key_hold *hold)
{
    if (!hold)
        return;
    key_hold_set_running(hold, false);
    struct held_key *held = hold->held;
    active_key_release(hold->volume);
    list_remove(&hold->node);
    free(hold);
    if (!held->holds.length) {
        held->held_until = clock_wall(held->owner->runtime->process);
        enqueue(held);
    }
}

struct instance *key_hold_instance(const struct key_hold *hold, int64_t *epoch)
{
    const struct resource *resource = resource_of(hold->held);
    const struct binding *binding = resource ? closer_current_binding(hold->held->owner->closer, resource) : NULL;
    struct instance *instance = binding ? binding_instance(binding) : NULL;
    if (!instance || !binding_is_live(resource, instance_pod(instance), instance_handler_pool(instance)))
        return NULL;
    /* The leader knows of a close, a drain or a new claim before the objects show it. */
    if (hold->held->closing || instance_is_leaving(instance) ||
        binding_status(binding).claim.epoch != resource->status.epoch)
        return NULL;
    *epoch = resource->status.epoch;
    return instance;
}

struct cause key_hold_obstacle(const struct key_hold *hold)
{
    const struct resource *resource = resource_of(hold->held);
    const struct pool *pool = pool_state_pool(fleet_pool(hold->held->owner->fleet, hold->held->pool_key));
    if (resource && resource->status.ready.present && !resource->status.ready.holds)
        return (struct cause){resource->status.ready.reason, resource->status.ready.message};
    if (!resource && pool && !pool->keys.create_on_request)
        return (struct cause){"KeyNotFound", pool->sandbox.present
                                                 ? "there is no such sandbox, and only the sandbox API creates one"
                                                 : "the key has no KeyedResource, and the Pool says create: Never"};
    return (struct cause){REASON_WAITING, "waiting for the key's instance"};
}

struct key_holds *key_holds_new(const struct runtime *runtime, struct fleet *fleet, struct volumes *volumes,
                                const struct closer *closer, struct reconciler *keys)
{
    struct key_holds *holds = memory_new(struct key_holds);
    *holds = (struct key_holds){runtime, fleet, volumes, closer, keys};
    map_init(&holds->held, &runtime->process->hash_seed);
    return holds;
}

void key_holds_free(struct key_holds *holds)
{
    map_for_each(held, &holds->held, struct held_key, node)
        held_free(held);
    free(holds);
}

struct key_activity key_holds_observe(struct key_holds *holds, const char *resource_key,
                                      const struct resource *resource)
{
    struct held_key *held = find_held(holds, resource_key);
    if (!held)
        return (struct key_activity){0};
    held->closing = false;
    if (!resource || held->held_until <= resource->last_active || resource->status.phase >= RESOURCE_CLOSING)
        held->held_until = 0;
    if (held->holds.length || held->held_until)
        return (struct key_activity){held->holds.length > 0, held->running > 0, held->held_until, held->pool_key,
                                     held->key};
    held_free(held);
    return (struct key_activity){0};
}

void key_holds_note_closing(struct key_holds *holds, const char *resource_key)
{
    held_for(holds, resource_key)->closing = true;
}

void key_holds_notify(const struct key_holds *holds, const char *resource_key)
{
    const struct held_key *held = find_held(holds, resource_key);
    if (!held)
        return;
    list_for_each(hold, &held->holds, struct key_hold, node)
        hold->changed(hold->context);
}

void key_holds_enqueue(const struct key_holds *holds, const char *pool_key)
{
    map_for_each(held, &holds->held, struct held_key, node) {
        if (!pool_key || text_equal(held->pool_key, pool_key))
            enqueue(held);
    }
}
