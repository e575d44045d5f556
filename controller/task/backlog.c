#include "controller/task/backlog.h"

#include "base/text.h"

struct flow {
    struct heap_node node;
    struct map_node name_node;
    struct backlog *backlog;
    struct heap tickets;
    char *name;
    int priority;
    uint64_t turn;
};

static bool is_older(const struct heap_node *a, const struct heap_node *b)
{
    const struct ticket *first = container_of(a, struct ticket, node);
    const struct ticket *second = container_of(b, struct ticket, node);
    return first->created_at != second->created_at ? first->created_at < second->created_at
                                                   : first->sequence < second->sequence;
}

static bool goes_before(const struct heap_node *a, const struct heap_node *b)
{
    const struct flow *first = container_of(a, struct flow, node);
    const struct flow *second = container_of(b, struct flow, node);
    return first->priority != second->priority ? first->priority > second->priority : first->turn < second->turn;
}

static struct flow *find_flow(const struct backlog *backlog, const char *name)
{
    return map_get(&backlog->flows_by_name, name, struct flow, name_node);
}

void backlog_remove(struct ticket *ticket)
{
    struct flow *flow = ticket->flow;
    if (!flow)
        return;
    ticket->flow = NULL;
    heap_remove(&flow->tickets, &ticket->node);
    flow->backlog->count--;
    if (flow->tickets.count)
        return;
    heap_remove(&flow->backlog->flows, &flow->node);
    map_remove(&flow->backlog->flows_by_name, &flow->name_node);
    free(flow->name);
    free(flow);
}

void backlog_put(struct backlog *backlog, const struct hash_seed *seed, struct ticket *ticket, int priority,
                 const char *submitter, uint64_t *turns)
{
    AUTO_FREE char *name = text_format("%d/%s", priority, submitter ? submitter : "");
    struct flow *flow = find_flow(backlog, name);
    if (flow && flow == ticket->flow)
        return;
    backlog_remove(ticket);
    if (!flow) {
        flow = memory_new(struct flow);
        *flow = (struct flow){.backlog = backlog,
                              .tickets.before = is_older,
                              .name = text_copy(name),
                              .priority = priority,
                              .turn = ++*turns};
        backlog->flows.before = goes_before;
        backlog->flows_by_name.seed = seed;
        heap_put(&backlog->flows, &flow->node);
        map_insert(&backlog->flows_by_name, &flow->name_node, flow->name);
    }
    ticket->flow = flow;
    heap_put(&flow->tickets, &ticket->node);
    backlog->count++;
}

struct ticket *backlogs_take(struct backlog *const *backlogs, size_t count, uint64_t *turns)
{
    struct flow *next = NULL;
    for (size_t i = 0; i < count; i++) {
        struct flow *flow = heap_first(&backlogs[i]->flows, struct flow, node);
        if (flow && (!next || goes_before(&flow->node, &next->node)))
            next = flow;
    }
    if (!next)
        return NULL;

    /* It is that submitter's one turn, in whichever backlog its oldest Task waits. */
    struct ticket *oldest = heap_first(&next->tickets, struct ticket, node);
    for (size_t i = 0; i < count; i++) {
        struct flow *flow = find_flow(backlogs[i], next->name);
        if (!flow)
            continue;
        struct ticket *ticket = heap_first(&flow->tickets, struct ticket, node);
        if (is_older(&ticket->node, &oldest->node))
            oldest = ticket;
        flow->turn = ++*turns;
        heap_put(&backlogs[i]->flows, &flow->node);
    }
    backlog_remove(oldest);
    return oldest;
}
