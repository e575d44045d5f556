/* Keeps a queue of keys for each pool, and tells the fleet how long it is. */
#include "controller/resource/placer.h"

#include "base/text.h"

struct placer {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct reconciler *reconciler; /* by pool */
    struct reconciler *keys;
    struct fleet_listener listener;
    struct map queues; /* by the Pool's UID, which they borrow from the fleet */
    struct map waiting;
};

struct key_queue {
    struct map_node node;
    struct pool_state *state;
    struct list keys;
};

struct waiting_key {
    struct map_node node;
    struct list_node queue_node;
    struct key_queue *queue;
    char *failed_on;
    char key[];
};

static struct key_queue *find_queue(const struct placer *placer, const struct pool_state *state)
{
    return state ? map_get(&placer->queues, pool_state_uid(state), struct key_queue, node) : NULL;
}

static void report_demand(const struct key_queue *queue)
{
    pool_state_set_demand(queue->state, DEMAND_KEYS, (int)queue->keys.length);
}

static void waiting_free(struct placer *placer, struct waiting_key *waiting)
{
    list_remove(&waiting->queue_node);
    map_remove(&placer->waiting, &waiting->node);
    free(waiting->failed_on);
    free(waiting);
}

static void queue_free(struct placer *placer, struct key_queue *queue)
{
    list_for_each(waiting, &queue->keys, struct waiting_key, queue_node)
        waiting_free(placer, waiting);
    map_remove(&placer->queues, &queue->node);
    free(queue);
}

/* The key may have changed since it began to wait, and its reconcile may not have run yet. */
static const struct resource *still_placeable(const struct placer *placer, const struct waiting_key *waiting)
{
    const struct resource *resource = informer_get(placer->runtime->caches.resources, waiting->key);
    bool placeable = resource && !resource->object.error && !resource->object.deleting &&
                     resource->status.phase == RESOURCE_PENDING &&
                     pool_state_pool(waiting->queue->state)->keys.present &&
                     !fleet_binding(placer->fleet, waiting->key);
    return placeable ? resource : NULL;
}

static void place(struct placer *placer, struct key_queue *queue)
{
    list_for_each(waiting, &queue->keys, struct waiting_key, queue_node) {
        struct instance *instance = pool_state_pick(queue->state);
        if (!instance)
            break;
        struct instance *other =
            waiting->failed_on ? pool_state_pick_other(queue->state, fleet_instance(placer->fleet, waiting->failed_on))
                               : NULL;
        const struct resource *resource = still_placeable(placer, waiting);
        if (resource)
            fleet_claim(placer->fleet, other ? other : instance, resource);
        reconciler_enqueue(placer->keys, waiting->key);
        waiting_free(placer, waiting);
    }
    report_demand(queue);
}

void placer_add(struct placer *placer, const char *key, struct pool_state *state, const char *failed_on)
{
    placer_remove(placer, key);
    struct key_queue *queue = find_queue(placer, state);
    if (!queue) {
        queue = memory_new(struct key_queue);
        queue->state = state;
        map_insert(&placer->queues, &queue->node, pool_state_uid(state));
    }
    size_t size = strlen(key) + 1;
    struct waiting_key *waiting = memory_zeroed(sizeof *waiting + size);
    waiting->queue = queue;
    waiting->failed_on = text_copy(failed_on);
    map_insert(&placer->waiting, &waiting->node, memcpy(waiting->key, key, size));
    list_append(&queue->keys, &waiting->queue_node);
    place(placer, queue);
}

void placer_remove(struct placer *placer, const char *key)
{
    struct waiting_key *waiting = map_get(&placer->waiting, key, struct waiting_key, node);
    if (!waiting)
        return;
    const struct key_queue *queue = waiting->queue;
    waiting_free(placer, waiting);
    report_demand(queue);
}

bool placer_has(const struct placer *placer, const char *key, const struct pool_state *state)
{
    const struct waiting_key *waiting = map_get(&placer->waiting, key, struct waiting_key, node);
    return waiting && waiting->queue->state == state;
}

static void reconcile(void *context, const char *pool_key, struct work *work)
{
    struct placer *placer = context;
    struct key_queue *queue = find_queue(placer, fleet_pool(placer->fleet, pool_key));
    if (queue)
        place(placer, queue);
    work_done(work);
}

static void on_counts_changed(void *context, struct pool_state *state)
{
    if (pool_state_figures(state)->demand[DEMAND_KEYS] && pool_state_pick(state))
        reconciler_enqueue(((struct placer *)context)->reconciler, pool_state_key(state));
}

static void enqueue_waiting(void *context, struct pool_state *state)
{
    const struct placer *placer = context;
    const struct key_queue *queue = find_queue(placer, state);
    if (!queue)
        return;
    list_for_each(waiting, &queue->keys, struct waiting_key, queue_node)
        reconciler_enqueue(placer->keys, waiting->key);
}

static void on_pool_gone(void *context, struct pool_state *state)
{
    struct key_queue *queue = find_queue(context, state);
    enqueue_waiting(context, state);
    if (queue)
        queue_free(context, queue);
}

struct placer *placer_start(const struct runtime *runtime, struct fleet *fleet, struct reconciler *keys)
{
    struct placer *placer = memory_new(struct placer);
    *placer = (struct placer){
        .runtime = runtime,
        .fleet = fleet,
        .reconciler = reconciler_new(runtime, "placement", reconcile, placer),
        .keys = keys,
        .listener = {.context = placer,
                     .pool_counts_changed = on_counts_changed,
                     .pool_obstacle_changed = enqueue_waiting,
                     .pool_gone = on_pool_gone},
    };
    map_init(&placer->queues, &runtime->process->hash_seed);
    map_init(&placer->waiting, &runtime->process->hash_seed);
    fleet_listen(fleet, &placer->listener);
    return placer;
}

void placer_free(struct placer *placer)
{
    fleet_unlisten(&placer->listener);
    map_for_each(queue, &placer->queues, struct key_queue, node)
        queue_free(placer, queue);
    reconciler_free(placer->reconciler);
    free(placer);
}
