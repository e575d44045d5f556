/*
 * A queue that namespaces and pools share fairly. It has no clock and does no I/O. An empty one holds no memory.
 *
 * The entries of one pool and priority are a flow, and start in the order of their arrival. Namespaces take turns, and
 * so do the pools within each. There are two priorities. While both wait, the background gets every eighth turn.
 *
 * No flow can use a limit up. A namespace may take half of what the others leave, and a flow a part of what its
 * namespace could still take. So the more flows flood or hang, the less each gets, and a newcomer finds room.
 */
#pragma once

#include "base/list.h"
#include "base/map.h"
#define FAIR_QUEUE_PRIORITIES 2

/* Each is 0 for no limit. */
struct fair_queue_limits {
    size_t waiting; /* one flow gets at most a third */
    size_t running; /* one flow gets at most an eighth, and in the background a fourteenth */
    size_t slots;   /* an entry holds one from its start until it ends or stalls */
    size_t reserve; /* further slots, for flows that hold none */
};

struct fair_queue {
    struct fair_queue_limits limits;
    size_t waiting, running, slots;

    struct map namespaces;
    struct list turns[FAIR_QUEUE_PRIORITIES]; /* the foreground's, then the background's */
    unsigned background_passed_over;
};

/* Embedded in its owner, and zeroed at first. */
struct fair_queue_entry {
    struct list_node node;
    struct fair_queue_flow *flow; /* NULL unless it waits or runs */
    bool holds_slot;
};

/* The names are copied, and NULL is a name like any other. */
struct fair_queue_share {
    const char *namespace, *pool;
    bool background;
};

void fair_queue_init(struct fair_queue *queue, const struct hash_seed *seed, struct fair_queue_limits limits);
bool fair_queue_has_room(const struct fair_queue *queue, struct fair_queue_share share);
/* Ask fair_queue_has_room first. */
void fair_queue_add(struct fair_queue *queue, struct fair_queue_entry *entry, struct fair_queue_share share);
/* The entry whose turn it is, now running, or NULL if none may start. */
struct fair_queue_entry *fair_queue_take(struct fair_queue *queue);
/* A running entry takes long: it gives its slot to the others, and still counts against its own flow. */
void fair_queue_stall(struct fair_queue *queue, struct fair_queue_entry *entry);
/* Does nothing to an entry that neither waits nor runs. */
void fair_queue_remove(struct fair_queue *queue, struct fair_queue_entry *entry);
