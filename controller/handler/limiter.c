/* A tree of counters, in which each node keeps a ring of the children that could be granted a slot. */
#include "controller/handler/limiter.h"

#include "base/map.h"
#include "base/text.h"

/* A grant begins a connection, so a long row of them lets I/O in between. */
#define GRANTS_PER_TURN 32

/* A node of the tree: everything, a namespace, a pool or an instance. */
struct limiter_node {
    struct limiter *limiter;
    struct limiter_node *parent;
    char *name;
    struct map_node node;
    struct map children;
    size_t slots, held, limit;
    struct list ready; /* the children that could be granted a slot, the next one first */
    struct list_node ready_node;
    struct list waiting[RANK_COUNT]; /* only an instance has these two */
    instant progress_at;
};

struct limiter {
    struct limiter_node root;
    struct limiter_sizes sizes;
    struct timer grant;
};

static struct limiter_slot *first_waiting(const struct limiter_node *share)
{
    for (size_t rank = 0; rank < RANK_COUNT; rank++) {
        if (share->waiting[rank].length)
            return list_first(&share->waiting[rank], struct limiter_slot, node);
    }
    return NULL;
}

static bool is_ready(const struct limiter_node *share)
{
    return share->held < share->limit && (share->ready.length || first_waiting(share));
}

static void update_readiness(struct limiter_node *share)
{
    for (; share->parent; share = share->parent) {
        if (!is_ready(share))
            list_remove(&share->ready_node);
        else if (!share->ready_node.list)
            list_append(&share->parent->ready, &share->ready_node);
    }
    if (is_ready(share))
        timer_start_by(&share->limiter->grant, 0);
}

static void hold(struct limiter_slot *slot)
{
    struct limiter_node *share = slot->instance;
    slot->held = true;
    list_remove(&slot->node);
    /* The instance, its pool and its namespace have had their turn, and go to the back. */
    do {
        share->held++;
        list_remove(&share->ready_node);
    } while ((share = share->parent));
    update_readiness(slot->instance);
}

static void grant(struct timer *timer)
{
    struct limiter *limiter = container_of(timer, struct limiter, grant);
    for (int i = 0; i < GRANTS_PER_TURN && is_ready(&limiter->root); i++) {
        struct limiter_node *share = &limiter->root;
        while (share->ready.length)
            share = list_first(&share->ready, struct limiter_node, ready_node);
        struct limiter_slot *slot = first_waiting(share);
        hold(slot);
        slot->granted(slot);
    }
}

static bool has_room_and_no_queue(const struct limiter_node *share)
{
    do {
        if (share->held >= share->limit || is_ready(share))
            return false;
    } while ((share = share->parent));
    return true;
}

bool limiter_slot_acquire(struct limiter_slot *slot, enum limiter_rank rank)
{
    if (slot->held)
        return true;
    if (has_room_and_no_queue(slot->instance)) {
        hold(slot);
        return true;
    }
    list_append(&slot->instance->waiting[rank], &slot->node);
    update_readiness(slot->instance);
    return false;
}

void limiter_slot_release(struct limiter_slot *slot)
{
    if (!slot->instance)
        return;
    for (struct limiter_node *share = slot->instance; slot->held && share; share = share->parent)
        share->held--;
    slot->held = false;
    list_remove(&slot->node);
    update_readiness(slot->instance);
}

static struct limiter_node *join(struct limiter_node *parent, const char *name, size_t limit)
{
    struct limiter_node *share = map_get(&parent->children, name, struct limiter_node, node);
    if (!share) {
        share = memory_new(struct limiter_node);
        *share = (struct limiter_node){
            .limiter = parent->limiter, .parent = parent, .name = text_copy(name), .limit = limit};
        map_init(&share->children, parent->children.seed);
        map_insert(&parent->children, &share->node, share->name);
    }
    share->slots++;
    return share;
}

void limiter_slot_init(struct limiter_slot *slot, struct limiter *limiter, const char *namespace, const char *pool,
                       const char *instance, void (*granted)(struct limiter_slot *slot))
{
    struct limiter_node *share = join(&limiter->root, namespace, limiter->sizes.namespace);
    share = join(share, pool, limiter->sizes.pool);
    *slot = (struct limiter_slot){.instance = join(share, instance, limiter->sizes.instance), .granted = granted};
}

void limiter_slot_destroy(struct limiter_slot *slot)
{
    limiter_slot_release(slot);
    for (struct limiter_node *share = slot->instance, *parent; share && (parent = share->parent); share = parent) {
        if (--share->slots)
            continue;
        map_remove(&parent->children, &share->node);
        free(share->name);
        free(share);
    }
    slot->instance = NULL;
}

void limiter_slot_note_progress(const struct limiter_slot *slot)
{
    slot->instance->progress_at = clock_monotonic(slot->instance->limiter->grant.process);
}

instant limiter_slot_last_progress(const struct limiter_slot *slot)
{
    return slot->instance->progress_at;
}

struct limiter *limiter_new(struct process *process, struct limiter_sizes sizes)
{
    struct limiter *limiter = memory_new(struct limiter);
    *limiter = (struct limiter){.root = {.limiter = limiter, .limit = sizes.overall}, .sizes = sizes};
    map_init(&limiter->root.children, &process->hash_seed);
    timer_init(&limiter->grant, process, grant);
    return limiter;
}

void limiter_free(struct limiter *limiter)
{
    timer_stop(&limiter->grant);
    free(limiter);
}
