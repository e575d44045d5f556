/*
 * Named one-shot timers per key. Setting, stopping or firing one leaves the key's others alone, and firing only adds
 * the key to a queue. Operations are O(log n). Names are borrowed, so pass literals.
 */
#pragma once

#include "base/heap.h"
#include "base/process.h"
#include "controller/runtime/queue.h"

struct triggerer {
    const struct process *process;
    struct queue *queue;
    struct map keys;
    struct heap timers;
};

void triggerer_init(struct triggerer *triggerer, struct queue *queue, const struct process *process);
/* Replaces the timer of this name. A delay that is not positive fires at once. */
void triggerer_after(struct triggerer *triggerer, const char *key, const char *name, duration delay);
void triggerer_stop(struct triggerer *triggerer, const char *key, const char *name);
void triggerer_stop_all(struct triggerer *triggerer, const char *key);
/* When the next timer is due, or NEVER. */
instant triggerer_next(const struct triggerer *triggerer);
void triggerer_fire_due(struct triggerer *triggerer);
void triggerer_clear(struct triggerer *triggerer);
