/*
 * Decides whose turn it is. It has no clock and does no I/O. An empty one holds no memory.
 *
 * The entries of one pool and priority are a flow, and start in the order of their arrival. Namespaces take turns, and
 * so do the pools within each. While both priorities wait, the background gets every eighth turn.
 *
 * A limit is never any one flow's to use up. A namespace may take half of what the others leave, and a flow a part of
 * what its namespace could still take. So the more of them flood or hang, the less each gets, and a newcomer finds
 * room.
 */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "kube/priority.h"

/* Each is 0 for no limit. */
struct scheduler_limits {
    size_t waiting; /* one flow gets at most a third */
    size_t running; /* one flow gets at most an eighth, and in the background a fourteenth */
    size_t slots;   /* an entry holds one from its start until it ends or stalls */
    size_t reserve; /* further slots, for flows that hold none */
};

struct scheduler {
    struct scheduler_limits limits;
    size_t waiting, running, slots;

    struct map namespaces;
    struct list turns[KUBE_PRIORITY_COUNT];
    unsigned background_passed_over;
};

/* Embedded in its owner, and zeroed at first. */
struct scheduler_entry {
    struct list_node node;
    struct scheduler_flow *flow; /* NULL unless it waits or runs */
    bool holds_slot;
};

/* The names are copied, and NULL is a name like any other. */
struct scheduler_share {
    const char *namespace, *pool;
    enum kube_priority priority;
};

void scheduler_init(struct scheduler *scheduler, const struct hash_seed *seed, struct scheduler_limits limits);
bool scheduler_has_room(const struct scheduler *scheduler, struct scheduler_share share);
/* Ask scheduler_has_room first. */
void scheduler_add(struct scheduler *scheduler, struct scheduler_entry *entry, struct scheduler_share share);
/* The entry whose turn it is, now running, or NULL if none may start. */
struct scheduler_entry *scheduler_take(struct scheduler *scheduler);
/* A running entry takes long: it gives its slot to the others, and still counts against its own flow. */
void scheduler_stall(struct scheduler *scheduler, struct scheduler_entry *entry);
/* Does nothing to an entry that neither waits nor runs. */
void scheduler_remove(struct scheduler *scheduler, struct scheduler_entry *entry);
