/*
 * Limits a reconciler's routine writes. Thousands of objects can be due at once, and one whose write is queued can do
 * nothing more urgent. Each lane, such as a pool, has its own limit, so none waits for another.
 */
#pragma once

#include "controller/runtime/reconciler.h"

struct write_throttle;
struct throttle_lane;

struct write_throttle *write_throttle_new(struct process *process, struct reconciler *reconciler);
/* Ends every write that it counts. */
void write_throttle_free(struct write_throttle *throttle);
/* NULL if too many are in flight in the lane of this name. The key is then reconciled again when its turn has come. */
struct throttle_lane *write_throttle_begin(struct write_throttle *throttle, const char *name, const char *key);
void write_throttle_end(struct throttle_lane *lane);
