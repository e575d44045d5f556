#include "controller/handler/limiter.h"

#include "base/map.h"
#include "base/text.h"

/* A grant begins a connection, so a long row of them lets I/O in between. */
#define GRANTS_PER_TURN 32

/* A node of the tree: everything, a namespace, a pool or an instance. */
struct share {
    struct limiter *limiter;
    struct share *parent;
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
    struct share root;
    struct limiter_sizes sizes;
    struct timer grant;
};

static struct slot *first_waiting(const struct share *share)
{
    for (size_t rank = 0; rank < RANK_COUNT; rank++) {
        if (share->waiting[rank].length)
            return list_first(&share->waiting[rank], struct slot, node);
    }
    return NULL;
}

static bool is_ready(const struct share *share)
{
    return share->held < share->limit && (share->ready.length || first_waiting(share));
}

static void update_readiness(struct share *share)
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

static void hold(struct slot *slot)
{
    struct share *share = slot->instance;
    slot->held = true;
    list_remove(&slot->node);
    /* Each has had its turn, and goes to the back. */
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
        struct share *share = &limiter->root;
        while (share->ready.length)
            share = list_first(&share->ready, struct share, ready_node);
        struct slot *slot = first_waiting(share);
        hold(slot);
        slot->granted(slot);
    }
}

static bool has_room_and_no_queue(const struct share *share)
{
    do {
        if (share->held >= share->limit || is_ready(share))
            return false;
    } while ((share = share->parent));
    return true;
}

bool slot_acquire(struct slot *slot, enum slot_rank rank)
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

void slot_release(struct slot *slot)
{
    if (!slot->instance)
        return;
    for (struct share *share = slot->instance; slot->held && share; share = share->parent)
        share->held--;
    slot->held = false;
    list_remove(&slot->node);
    update_readiness(slot->instance);
}

static struct share *join(struct share *parent, const char *name, size_t limit)
{
    struct share *share = map_get(&parent->children, name, struct share, node);
    if (!share) {
        share = memory_new(struct share);
        *share = (struct share){.limiter = parent->limiter, .parent = parent, .name = text_copy(name), .limit = limit};
        map_init(&share->children, parent->children.seed);
        map_insert(&parent->children, &share->node, share->name);
    }
    share->slots++;
    return share;
}

void slot_init(struct slot *slot, struct limiter *limiter, const char *namespace, const char *pool,
               const char *instance, void (*granted)(struct slot *slot))
{
    struct share *share = join(&limiter->root, namespace, limiter->sizes.namespace);
    share = join(share, pool, limiter->sizes.pool);
    *slot = (struct slot){.instance = join(share, instance, limiter->sizes.instance), .granted = granted};
}

void slot_destroy(struct slot *slot)
{
    slot_release(slot);
    for (struct share *share = slot->instance, *parent; share && (parent = share->parent); share = parent) {
        if (--share->slots)
            continue;
        map_remove(&parent->children, &share->node);
        free(share->name);
        free(share);
    }
    slot->instance = NULL;
}

void slot_note_progress(const struct slot *slot)
{
    slot->instance->progress_at = clock_monotonic(slot->instance->limiter->grant.process);
}

instant slot_last_progress(const struct slot *slot)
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
