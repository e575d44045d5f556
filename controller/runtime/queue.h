/*
 * The work queue: each key at most once. A key that is added while it runs is run again afterwards, never at the same
 * time. It has no clock and does no I/O. An empty one holds no memory.
 *
 * Keys like `namespace/pool.name` take turns by namespace and then by pool. Otherwise they run in arrival order.
 */
#pragma once

#include "base/fair_queue.h"

struct queue {
    struct map items;
    struct fair_queue order;
};

void queue_init(struct queue *queue, const struct hash_seed *seed);
size_t queue_depth(const struct queue *queue);
void queue_add(struct queue *queue, const char *key);
/* The next waiting key, now running, or NULL. The text lives until queue_done. */
const char *queue_take(struct queue *queue);
/* Returns how many runs of the key in a row have failed. The count is kept until one succeeds. */
unsigned queue_done(struct queue *queue, const char *key, bool failed);
void queue_clear(struct queue *queue);
