/* Keeps a queue of keys for each pool, and tells the fleet how long it is. */
#include "controller/resource/placer.h"

#include "base/text.h"

#include <limits.h>

struct placer {
    const struct runtime *runtime;
    struct fleet *fleet;
    const struct volumes *volumes;
    struct reconciler *reconciler; /* by pool */
    struct reconciler *keys;
    struct fleet_listener listener;
    struct map queues; /* by the Pool's UID, which they borrow from the fleet */
    struct map waiting, departed;
};

struct key_queue {
    struct map_node node;
    struct pool_state *state;
    struct list keys;
    int own_pods; /* how many of `keys` need one */
    /* Those that need their own pod move on: first they count as busy instances, and then spares have made way. */
    struct list admitted, granted;
    struct list departed; /* granted keys that wait no more, and whose pod may come all the same */
};

struct waiting_key {
    struct map_node node;
    struct list_node queue_node;
    struct key_queue *queue;
    char *failed_on;
    instant since; /* monotonic */
    bool needs_own_pod;
    char key[];
};

static struct key_queue *find_queue(const struct placer *placer, const struct pool_state *state)
{
    return state ? map_get(&placer->queues, pool_state_uid(state), struct key_queue, node) : NULL;
}

static struct waiting_key *find_waiting(const struct placer *placer, const char *key)
{
    return map_get(&placer->waiting, key, struct waiting_key, node);
}

static struct waiting_key *find_departed(const struct placer *placer, const char *key)
{
    return map_get(&placer->departed, key, struct waiting_key, node);
}

static int count_granted(const struct key_queue *queue)
{
    return (int)(queue->granted.length + queue->departed.length);
}

static int count_waking(const struct key_queue *queue)
{
    return (int)queue->admitted.length + count_granted(queue);
}

static void report_demand(const struct key_queue *queue)
{
    pool_state_set_demand(queue->state, DEMAND_WAKES, count_waking(queue));
    pool_state_set_demand(queue->state, DEMAND_KEYS, (int)queue->keys.length);
}

static void waiting_free(struct placer *placer, struct waiting_key *waiting)
{
    waiting->queue->own_pods -= waiting->needs_own_pod && waiting->queue_node.list == &waiting->queue->keys;
    map_remove(waiting->queue_node.list == &waiting->queue->departed ? &placer->departed : &placer->waiting,
               &waiting->node);
    list_remove(&waiting->queue_node);
    free(waiting->failed_on);
    free(waiting);
}

/* Takes NULL. */
static void withdraw(struct placer *placer, struct waiting_key *waiting)
{
    if (!waiting)
        return;
    const struct key_queue *queue = waiting->queue;
    waiting_free(placer, waiting);
    report_demand(queue);
}

static void enqueue_key(struct placer *placer, struct waiting_key *waiting)
{
    reconciler_enqueue(placer->keys, waiting->key);
}

static void visit_keys(struct placer *placer, struct key_queue *queue,
                       void (*visit)(struct placer *placer, struct waiting_key *waiting))
{
    struct list *lists[] = {&queue->granted, &queue->admitted, &queue->keys, &queue->departed};
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
        list_for_each(waiting, lists[i], struct waiting_key, queue_node)
            visit(placer, waiting);
    }
}

static void queue_free(struct placer *placer, struct key_queue *queue)
{
    visit_keys(placer, queue, waiting_free);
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

static void claim(struct placer *placer, struct waiting_key *waiting, struct instance *instance)
{
    struct instance *other =
        waiting->failed_on
            ? pool_state_pick_other(waiting->queue->state, fleet_instance(placer->fleet, waiting->failed_on))
            : NULL;
    const struct resource *resource = still_placeable(placer, waiting);
    if (resource && !waiting->failed_on)
        instance_count_start(instance, WORK_KEY, clock_monotonic(placer->runtime->process) - waiting->since);
    if (resource)
        fleet_claim(placer->fleet, other ? other : instance, resource);
    enqueue_key(placer, waiting);
    waiting_free(placer, waiting);
}

/* How many more keys the pool can have. That matters only while keys that need their own pod compete for it. */
static int count_places(const struct key_queue *queue)
{
    if (!queue->own_pods && !count_waking(queue))
        return INT_MAX;
    return pool_state_pool(queue->state)->scaling.max_instances - pool_state_total(queue->state, PHASE_BUSY) -
           count_waking(queue);
}

static void admit(struct placer *placer, struct key_queue *queue)
{
    /* Keys that wait for a spare keep their places, unless spares cannot be had. */
    bool spares_come = !pool_state_is_troubled(queue->state);
    int places = count_places(queue);
    list_for_each(waiting, &queue->keys, struct waiting_key, queue_node) {
        struct instance *instance = pool_state_pick(queue->state);
        if (places <= 0 || (!instance && !queue->own_pods))
            break;
        places -= waiting->needs_own_pod || instance || spares_come;
        if (waiting->needs_own_pod) {
            queue->own_pods--;
            list_append(&queue->admitted, &waiting->queue_node);
        } else if (instance) {
            claim(placer, waiting, instance);
        }
    }
}

/* How many more pods the pool can have. Negative if it is over its maximum. */
static int count_room(const struct key_queue *queue)
{
    const struct pool_state *state = queue->state;
    int pods = pool_state_instance_count(state) - pool_state_total(state, PHASE_TERMINATING) +
               pool_state_figures(state)->creating;
    return pool_state_pool(state)->scaling.max_instances - pods - count_granted(queue);
}

static void grant(struct placer *placer, struct key_queue *queue)
{
    list_for_each(waiting, &queue->admitted, struct waiting_key, queue_node) {
        if (count_room(queue) <= 0)
            break;
        list_append(&queue->granted, &waiting->queue_node);
        enqueue_key(placer, waiting);
    }
}

static void place(struct placer *placer, struct key_queue *queue)
{
    admit(placer, queue);
    grant(placer, queue);
    report_demand(queue);
}

void placer_add(struct placer *placer, const char *key, struct placement placement)
{
    struct pool_state *state = placement.state;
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
    waiting->since = clock_monotonic(placer->runtime->process);
    waiting->failed_on = text_copy(placement.failed_on);
    waiting->needs_own_pod = placement.needs_own_pod;
    map_insert(&placer->waiting, &waiting->node, memcpy(waiting->key, key, size));
    /* A key's next create has the name of its last. So it takes back the room that it has left, unless others wait. */
    struct waiting_key *departed = placement.needs_own_pod ? find_departed(placer, key) : NULL;
    bool returns = departed && departed->queue == queue && !queue->keys.length && !queue->admitted.length &&
                   count_room(queue) >= 0;
    queue->own_pods += placement.needs_own_pod && !returns;
    list_append(returns ? &queue->granted : &queue->keys, &waiting->queue_node);
    if (returns)
        waiting_free(placer, departed);
    place(placer, queue);
}

void placer_remove(struct placer *placer, const char *key)
{
    struct waiting_key *waiting = find_waiting(placer, key);
    if (!placer_has_granted(placer, key) || !volumes_may_create_pod(placer->volumes, key)) {
        withdraw(placer, waiting);
        return;
    }
    withdraw(placer, find_departed(placer, key));
    map_remove(&placer->waiting, &waiting->node);
    map_insert(&placer->departed, &waiting->node, waiting->key);
    list_append(&waiting->queue->departed, &waiting->queue_node);
}

void placer_review(struct placer *placer, const char *key)
{
    struct waiting_key *departed = find_departed(placer, key);
    if (departed && !volumes_may_create_pod(placer->volumes, key))
        withdraw(placer, departed);
}

bool placer_has(const struct placer *placer, const char *key, struct placement placement)
{
    const struct waiting_key *waiting = find_waiting(placer, key);
    return waiting && waiting->queue->state == placement.state && waiting->needs_own_pod == placement.needs_own_pod;
}

bool placer_has_granted(const struct placer *placer, const char *key)
{
    const struct waiting_key *waiting = find_waiting(placer, key);
    return waiting && waiting->queue_node.list == &waiting->queue->granted;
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
    const struct key_queue *queue = find_queue(context, state);
    if (queue && (queue->own_pods || queue->admitted.length || (queue->keys.length && pool_state_pick(state))))
        reconciler_enqueue(((struct placer *)context)->reconciler, pool_state_key(state));
}

static void on_obstacle_changed(void *context, struct pool_state *state)
{
    struct key_queue *queue = find_queue(context, state);
    if (queue)
        visit_keys(context, queue, enqueue_key);
    on_counts_changed(context, state);
}

/* The key's pod now counts by itself, and must not count twice until the key's reconcile runs. */
static void on_binding_changed(void *context, struct binding *binding)
{
    const char *key = binding_resource_key(binding);
    if (placer_has_granted(context, key))
        withdraw(context, find_waiting(context, key));
    if (instance_is_waking(binding_instance(binding)))
        withdraw(context, find_departed(context, key));
}

static void on_pool_gone(void *context, struct pool_state *state)
{
    struct key_queue *queue = find_queue(context, state);
    if (!queue)
        return;
    visit_keys(context, queue, enqueue_key);
    queue_free(context, queue);
}

struct placer *placer_start(const struct runtime *runtime, struct fleet *fleet, const struct volumes *volumes,
                            struct reconciler *keys)
{
    struct placer *placer = memory_new(struct placer);
    *placer = (struct placer){
        .runtime = runtime,
        .fleet = fleet,
        .volumes = volumes,
        .reconciler = reconciler_new(runtime, "placement", reconcile, placer),
        .keys = keys,
        .listener = {.context = placer,
                     .pool_changed = on_counts_changed,
                     .pool_counts_changed = on_counts_changed,
                     .pool_obstacle_changed = on_obstacle_changed,
                     .binding_changed = on_binding_changed,
                     .pool_gone = on_pool_gone},
    };
    map_init(&placer->queues, &runtime->process->hash_seed);
    map_init(&placer->waiting, &runtime->process->hash_seed);
    map_init(&placer->departed, &runtime->process->hash_seed);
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
