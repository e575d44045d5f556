/*
 * Limits how many slots are held at once: per instance, per pool, per namespace and overall.
 *
 * Slots that wait are granted in turns: namespace after namespace, within one pool after pool, and within that instance
 * after instance. So a wait does not grow with what others have queued. One instance's slots go by rank, then by age.
 */
#pragma once

#include "base/list.h"
#include "base/process.h"

struct limiter;
struct limiter_node;

struct limiter_sizes {
    size_t overall, namespace, pool, instance;
};

enum limiter_rank { RANK_URGENT, RANK_KEY, RANK_WORK, RANK_COUNT };

/* Embedded in its owner. The members are the limiter's. */
struct limiter_slot {
    struct list_node node;
    struct limiter_node *instance;
    void (*granted)(struct limiter_slot *slot);
    bool held;
};

struct limiter *limiter_new(struct process *process, struct limiter_sizes sizes);
/* Every slot must have been destroyed. */
void limiter_free(struct limiter *limiter);

/* The names are copied. */
void limiter_slot_init(struct limiter_slot *slot, struct limiter *limiter, const char *namespace, const char *pool,
                       const char *instance, void (*granted)(struct limiter_slot *slot));
/* True if it is held now. Otherwise `granted` runs when it is, from the loop. */
bool limiter_slot_acquire(struct limiter_slot *slot, enum limiter_rank rank);
/* Gives it back, or stops waiting for it. This and limiter_slot_destroy take a zeroed slot too. */
void limiter_slot_release(struct limiter_slot *slot);
void limiter_slot_destroy(struct limiter_slot *slot);

/* When a holder last got through to this slot's instance, on the monotonic clock. That tells busy from dead. */
void limiter_slot_note_progress(const struct limiter_slot *slot);
instant limiter_slot_last_progress(const struct limiter_slot *slot);
