/* A heap of flows by priority and turn, each with a heap of items by age. */
#include "controller/task/backlog.h"

#include "base/text.h"

struct backlog_flow {
    struct heap_node node;
    struct map_node name_node;
    struct backlog *backlog;
    struct heap items;
    char *name;
    int priority;
    uint64_t turn;
};

static bool is_older(const struct heap_node *a, const struct heap_node *b)
{
    const struct backlog_item *first = container_of(a, struct backlog_item, node);
    const struct backlog_item *second = container_of(b, struct backlog_item, node);
    return first->created_at != second->created_at ? first->created_at < second->created_at
                                                   : first->sequence < second->sequence;
}

static bool goes_before(const struct heap_node *a, const struct heap_node *b)
{
    const struct backlog_flow *first = container_of(a, struct backlog_flow, node);
    const struct backlog_flow *second = container_of(b, struct backlog_flow, node);
    return first->priority != second->priority ? first->priority > second->priority : first->turn < second->turn;
}

static struct backlog_flow *find_flow(const struct backlog *backlog, const char *name)
{
    return map_get(&backlog->flows_by_name, name, struct backlog_flow, name_node);
}

void backlog_remove(struct backlog_item *item)
{
    struct backlog_flow *flow = item->flow;
    if (!flow)
        return;
    item->flow = NULL;
    heap_remove(&flow->items, &item->node);
    flow->backlog->count--;
    if (flow->items.count)
        return;
    heap_remove(&flow->backlog->flows, &flow->node);
    map_remove(&flow->backlog->flows_by_name, &flow->name_node);
    free(flow->name);
    free(flow);
}

void backlog_put(struct backlog *backlog, const struct hash_seed *seed, struct backlog_item *item, int priority,
                 const char *submitter, uint64_t *turns)
{
    AUTO_FREE char *name = text_format("%d/%s", priority, submitter ? submitter : "");
    struct backlog_flow *flow = find_flow(backlog, name);
    if (flow && flow == item->flow)
        return;
    backlog_remove(item);
    if (!flow) {
        flow = memory_new(struct backlog_flow);
        *flow = (struct backlog_flow){.backlog = backlog,
                                      .items.before = is_older,
                                      .name = text_copy(name),
                                      .priority = priority,
                                      .turn = ++*turns};
        backlog->flows.before = goes_before;
        if (!backlog->flows_by_name.seed)
            map_init(&backlog->flows_by_name, seed);
        heap_put(&backlog->flows, &flow->node);
        map_insert(&backlog->flows_by_name, &flow->name_node, flow->name);
    }
    item->flow = flow;
    heap_put(&flow->items, &item->node);
    backlog->count++;
}

struct backlog_item *backlogs_take(struct backlog *const *backlogs, size_t count, uint64_t *turns)
{
    struct backlog_flow *next = NULL;
    for (size_t i = 0; i < count; i++) {
        struct backlog_flow *flow = heap_first(&backlogs[i]->flows, struct backlog_flow, node);
        if (flow && (!next || goes_before(&flow->node, &next->node)))
            next = flow;
    }
    if (!next)
        return NULL;

    /* A submitter has one turn across all the backlogs, and it goes to that submitter's oldest Task. */
    struct backlog_item *oldest = heap_first(&next->items, struct backlog_item, node);
    for (size_t i = 0; i < count; i++) {
        struct backlog_flow *flow = find_flow(backlogs[i], next->name);
        if (!flow)
            continue;
        struct backlog_item *item = heap_first(&flow->items, struct backlog_item, node);
        if (is_older(&item->node, &oldest->node))
            oldest = item;
        flow->turn = ++*turns;
        heap_put(&backlogs[i]->flows, &flow->node);
    }
    backlog_remove(oldest);
    return oldest;
}
