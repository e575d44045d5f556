#include "kube/scheduler.h"

#include <string.h>

#define FOREGROUND_TURNS 7

/* A namespace's flows of one priority. */
struct flows {
    struct list_node turn; /* in the scheduler's turns while any of them waits */
    struct map by_pool;
    struct list turns;
};

struct namespace_state {
    struct map_node node;
    struct flows flows[KUBE_PRIORITY_COUNT];
    size_t waiting, running;
    char name[];
};

struct scheduler_flow {
    struct map_node node;
    struct list_node turn; /* in its namespace's turns while it waits */
    struct namespace_state *namespace;
    enum kube_priority priority;
    struct list waiting;
    size_t running, slots;
    char pool[];
};

static const char *or_empty(const char *name)
{
    return name ? name : "";
}

static struct namespace_state *find_namespace(const struct scheduler *scheduler, struct scheduler_share share)
{
    return map_get(&scheduler->namespaces, or_empty(share.namespace), struct namespace_state, node);
}

static struct scheduler_flow *find_flow(const struct namespace_state *namespace, struct scheduler_share share)
{
    return map_get(&namespace->flows[share.priority].by_pool, or_empty(share.pool), struct scheduler_flow, node);
}

void scheduler_init(struct scheduler *scheduler, const struct hash_seed *seed, struct scheduler_limits limits)
{
    *scheduler = (struct scheduler){.limits = limits};
    map_init(&scheduler->namespaces, seed);
}

static struct scheduler_flow *flow_for(struct scheduler *scheduler, struct scheduler_share share)
{
    struct namespace_state *namespace = find_namespace(scheduler, share);
    if (!namespace) {
        size_t size = strlen(or_empty(share.namespace)) + 1;
        namespace = memory_zeroed(sizeof *namespace + size);
        for (size_t i = 0; i < KUBE_PRIORITY_COUNT; i++)
            map_init(&namespace->flows[i].by_pool, scheduler->namespaces.seed);
        map_insert(&scheduler->namespaces, &namespace->node, memcpy(namespace->name, or_empty(share.namespace), size));
    }
    struct scheduler_flow *flow = find_flow(namespace, share);
    if (!flow) {
        size_t size = strlen(or_empty(share.pool)) + 1;
        flow = memory_zeroed(sizeof *flow + size);
        flow->namespace = namespace;
        flow->priority = share.priority;
        map_insert(&namespace->flows[share.priority].by_pool, &flow->node,
                   memcpy(flow->pool, or_empty(share.pool), size));
    }
    return flow;
}

static void free_if_unused(struct scheduler *scheduler, struct scheduler_flow *flow)
{
    struct namespace_state *namespace = flow->namespace;
    if (flow->waiting.length || flow->running)
        return;
    map_remove(&namespace->flows[flow->priority].by_pool, &flow->node);
    free(flow);
    if (namespace->waiting || namespace->running)
        return;
    map_remove(&scheduler->namespaces, &namespace->node);
    free(namespace);
}

/* What a namespace has counts twice against a limit, and what a flow has, more often still. */
static bool within(size_t limit, size_t of_all, size_t of_namespace, size_t of_flow_weighted)
{
    return !limit || of_all + of_namespace + of_flow_weighted < limit;
}

bool scheduler_has_room(const struct scheduler *scheduler, struct scheduler_share share)
{
    const struct namespace_state *namespace = find_namespace(scheduler, share);
    const struct scheduler_flow *flow = namespace ? find_flow(namespace, share) : NULL;
    return within(scheduler->limits.waiting, scheduler->waiting, namespace ? namespace->waiting : 0,
                  flow ? flow->waiting.length : 0);
}

void scheduler_add(struct scheduler *scheduler, struct scheduler_entry *entry, struct scheduler_share share)
{
    struct scheduler_flow *flow = entry->flow = flow_for(scheduler, share);
    struct flows *flows = &flow->namespace->flows[share.priority];
    list_append(&flow->waiting, &entry->node);
    flow->namespace->waiting++;
    scheduler->waiting++;
    if (!flow->turn.list)
        list_append(&flows->turns, &flow->turn);
    if (!flows->turn.list)
        list_append(&scheduler->turns[share.priority], &flows->turn);
}

static void stop_waiting(struct scheduler *scheduler, struct scheduler_entry *entry)
{
    struct scheduler_flow *flow = entry->flow;
    struct flows *flows = &flow->namespace->flows[flow->priority];
    list_remove(&entry->node);
    flow->namespace->waiting--;
    scheduler->waiting--;
    if (!flow->waiting.length)
        list_remove(&flow->turn);
    if (!flows->turns.length)
        list_remove(&flows->turn);
}

static bool slot_is_free(const struct scheduler *scheduler, bool from_reserve)
{
    const struct scheduler_limits *limits = &scheduler->limits;
    return !limits->slots || scheduler->slots < limits->slots + (from_reserve ? limits->reserve : 0);
}

static bool may_run(const struct scheduler *scheduler, const struct namespace_state *namespace, size_t weighted)
{
    return within(scheduler->limits.running, scheduler->running, namespace->running, weighted);
}

/* Only those with something running are passed over, so the search is short however many wait. */
static struct scheduler_flow *next_flow(const struct scheduler *scheduler, enum kube_priority priority)
{
    static const size_t weights[] = {[KUBE_FOREGROUND] = 6, [KUBE_BACKGROUND] = 12};
    list_for_each(flows, &scheduler->turns[priority], struct flows, turn) {
        list_for_each(flow, &flows->turns, struct scheduler_flow, turn) {
            if (!may_run(scheduler, flow->namespace, 0))
                break;
            if (may_run(scheduler, flow->namespace, flow->running * weights[priority]) &&
                slot_is_free(scheduler, !flow->slots))
                return flow;
        }
    }
    return NULL;
}

struct scheduler_entry *scheduler_take(struct scheduler *scheduler)
{
    if (!slot_is_free(scheduler, true) || !within(scheduler->limits.running, scheduler->running, 0, 0))
        return NULL;
    bool background_first = scheduler->background_passed_over >= FOREGROUND_TURNS;
    struct scheduler_flow *flow = next_flow(scheduler, background_first ? KUBE_BACKGROUND : KUBE_FOREGROUND);
    if (!flow && !(flow = next_flow(scheduler, background_first ? KUBE_FOREGROUND : KUBE_BACKGROUND)))
        return NULL;
    bool passed_over = flow->priority == KUBE_FOREGROUND && scheduler->turns[KUBE_BACKGROUND].length;
    scheduler->background_passed_over = passed_over ? scheduler->background_passed_over + 1 : 0;

    struct flows *flows = &flow->namespace->flows[flow->priority];
    list_append(&flows->turns, &flow->turn);
    list_append(&scheduler->turns[flow->priority], &flows->turn);
    struct scheduler_entry *entry = list_first(&flow->waiting, struct scheduler_entry, node);
    stop_waiting(scheduler, entry);
    flow->running++;
    flow->namespace->running++;
    scheduler->running++;
    entry->holds_slot = true;
    flow->slots++;
    scheduler->slots++;
    return entry;
}

void scheduler_stall(struct scheduler *scheduler, struct scheduler_entry *entry)
{
    if (!entry->holds_slot)
        return;
    entry->holds_slot = false;
    entry->flow->slots--;
    scheduler->slots--;
}

void scheduler_remove(struct scheduler *scheduler, struct scheduler_entry *entry)
{
    struct scheduler_flow *flow = entry->flow;
    if (!flow)
        return;
    if (entry->node.list) {
        stop_waiting(scheduler, entry);
    } else {
        scheduler_stall(scheduler, entry);
        flow->running--;
        flow->namespace->running--;
        scheduler->running--;
    }
    entry->flow = NULL;
    free_if_unused(scheduler, flow);
}
