#include "base/fair_queue.h"

#include <string.h>

#define FOREGROUND_TURNS 7
/* How many times each running entry of a flow counts against the limit, on top of once in all and once by namespace. */
#define FOREGROUND_WEIGHT 6
#define BACKGROUND_WEIGHT 12

/* A namespace's flows of one priority. */
struct namespace_flows {
    struct list_node turn; /* in the queue's turns while any of them waits */
    struct map by_pool;
    struct list turns;
};

struct fair_queue_namespace {
    struct map_node node;
    struct namespace_flows flows[FAIR_QUEUE_PRIORITIES];
    size_t waiting, running;
    char name[];
};

struct fair_queue_flow {
    struct map_node node;
    struct list_node turn; /* in its namespace's turns while it waits */
    struct fair_queue_namespace *namespace;
    bool background;
    struct list waiting;
    size_t running, slots;
    char pool[];
};

static const char *or_empty(const char *name)
{
    return name ? name : "";
}

static struct fair_queue_namespace *find_namespace(const struct fair_queue *queue, struct fair_queue_share share)
{
    return map_get(&queue->namespaces, or_empty(share.namespace), struct fair_queue_namespace, node);
}

static struct fair_queue_flow *find_flow(const struct fair_queue_namespace *namespace, struct fair_queue_share share)
{
    return map_get(&namespace->flows[share.background].by_pool, or_empty(share.pool), struct fair_queue_flow, node);
}

void fair_queue_init(struct fair_queue *queue, const struct hash_seed *seed, struct fair_queue_limits limits)
{
    *queue = (struct fair_queue){.limits = limits};
    map_init(&queue->namespaces, seed);
}

static struct fair_queue_flow *flow_for(struct fair_queue *queue, struct fair_queue_share share)
{
    struct fair_queue_namespace *namespace = find_namespace(queue, share);
    if (!namespace) {
        size_t size = strlen(or_empty(share.namespace)) + 1;
        namespace = memory_zeroed(sizeof *namespace + size);
        for (size_t i = 0; i < FAIR_QUEUE_PRIORITIES; i++)
            map_init(&namespace->flows[i].by_pool, queue->namespaces.seed);
        map_insert(&queue->namespaces, &namespace->node, memcpy(namespace->name, or_empty(share.namespace), size));
    }
    struct fair_queue_flow *flow = find_flow(namespace, share);
    if (!flow) {
        size_t size = strlen(or_empty(share.pool)) + 1;
        flow = memory_zeroed(sizeof *flow + size);
        flow->namespace = namespace;
        flow->background = share.background;
        map_insert(&namespace->flows[share.background].by_pool, &flow->node,
                   memcpy(flow->pool, or_empty(share.pool), size));
    }
    return flow;
}

static void free_if_unused(struct fair_queue *queue, struct fair_queue_flow *flow)
{
    struct fair_queue_namespace *namespace = flow->namespace;
    if (flow->waiting.length || flow->running)
        return;
    map_remove(&namespace->flows[flow->background].by_pool, &flow->node);
    free(flow);
    if (namespace->waiting || namespace->running)
        return;
    map_remove(&queue->namespaces, &namespace->node);
    free(namespace);
}

/* The asking namespace's entries count twice against a limit, and the asking flow's count more often still. */
static bool within(size_t limit, size_t of_all, size_t of_namespace, size_t of_flow_weighted)
{
    return !limit || of_all + of_namespace + of_flow_weighted < limit;
}

bool fair_queue_has_room(const struct fair_queue *queue, struct fair_queue_share share)
{
    const struct fair_queue_namespace *namespace = find_namespace(queue, share);
    const struct fair_queue_flow *flow = namespace ? find_flow(namespace, share) : NULL;
    return within(queue->limits.waiting, queue->waiting, namespace ? namespace->waiting : 0,
                  flow ? flow->waiting.length : 0);
}

void fair_queue_add(struct fair_queue *queue, struct fair_queue_entry *entry, struct fair_queue_share share)
{
    struct fair_queue_flow *flow = entry->flow = flow_for(queue, share);
    struct namespace_flows *flows = &flow->namespace->flows[share.background];
    list_append(&flow->waiting, &entry->node);
    flow->namespace->waiting++;
    queue->waiting++;
    if (!flow->turn.list)
        list_append(&flows->turns, &flow->turn);
    if (!flows->turn.list)
        list_append(&queue->turns[share.background], &flows->turn);
}

static void stop_waiting(struct fair_queue *queue, struct fair_queue_entry *entry)
{
    struct fair_queue_flow *flow = entry->flow;
    struct namespace_flows *flows = &flow->namespace->flows[flow->background];
    list_remove(&entry->node);
    flow->namespace->waiting--;
    queue->waiting--;
    if (!flow->waiting.length)
        list_remove(&flow->turn);
    if (!flows->turns.length)
        list_remove(&flows->turn);
}

static bool slot_is_free(const struct fair_queue *queue, bool from_reserve)
{
    const struct fair_queue_limits *limits = &queue->limits;
    return !limits->slots || queue->slots < limits->slots + (from_reserve ? limits->reserve : 0);
}

static bool may_run(const struct fair_queue *queue, const struct fair_queue_namespace *namespace, size_t weighted)
{
    return within(queue->limits.running, queue->running, namespace->running, weighted);
}

/* The search passes over only flows that have something running, so it is short however many wait. */
static struct fair_queue_flow *next_flow(const struct fair_queue *queue, bool background)
{
    size_t weight = background ? BACKGROUND_WEIGHT : FOREGROUND_WEIGHT;
    list_for_each(flows, &queue->turns[background], struct namespace_flows, turn) {
        list_for_each(flow, &flows->turns, struct fair_queue_flow, turn) {
            if (!may_run(queue, flow->namespace, 0))
                break;
            if (may_run(queue, flow->namespace, flow->running * weight) && slot_is_free(queue, !flow->slots))
                return flow;
        }
    }
    return NULL;
}

struct fair_queue_entry *fair_queue_take(struct fair_queue *queue)
{
    if (!slot_is_free(queue, true) || !within(queue->limits.running, queue->running, 0, 0))
        return NULL;
    bool background_first = queue->background_passed_over >= FOREGROUND_TURNS;
    struct fair_queue_flow *flow = next_flow(queue, background_first);
    if (!flow && !(flow = next_flow(queue, !background_first)))
        return NULL;
    bool passed_over = !flow->background && queue->turns[true].length;
    queue->background_passed_over = passed_over ? queue->background_passed_over + 1 : 0;

    struct namespace_flows *flows = &flow->namespace->flows[flow->background];
    list_append(&flows->turns, &flow->turn);
    list_append(&queue->turns[flow->background], &flows->turn);
    struct fair_queue_entry *entry = list_first(&flow->waiting, struct fair_queue_entry, node);
    stop_waiting(queue, entry);
    flow->running++;
    flow->namespace->running++;
    queue->running++;
    entry->holds_slot = true;
    flow->slots++;
    queue->slots++;
    return entry;
}

void fair_queue_stall(struct fair_queue *queue, struct fair_queue_entry *entry)
{
    if (!entry->holds_slot)
        return;
    entry->holds_slot = false;
    entry->flow->slots--;
    queue->slots--;
}

void fair_queue_remove(struct fair_queue *queue, struct fair_queue_entry *entry)
{
    struct fair_queue_flow *flow = entry->flow;
    if (!flow)
        return;
    if (entry->node.list) {
        stop_waiting(queue, entry);
    } else {
        fair_queue_stall(queue, entry);
        flow->running--;
        flow->namespace->running--;
        queue->running--;
    }
    entry->flow = NULL;
    free_if_unused(queue, flow);
}
