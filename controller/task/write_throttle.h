/*
 * Limits the writes of Tasks that start or end no attempt. Thousands of Tasks can expire or lose their pool at once,
 * and a Task cannot start while its write is queued. Each pool or queue has its own limit, so none waits for another.
 */
#pragma once

#include "api/task.h"
#include "controller/runtime/reconciler.h"

struct write_throttle;
struct throttle_lane;

struct write_throttle *write_throttle_new(struct process *process, struct reconciler *tasks);
/* Ends every write that it counts. */
void write_throttle_free(struct write_throttle *throttle);
/* NULL if too many are in flight. The Task is then reconciled again when its turn has come. */
struct throttle_lane *write_throttle_begin(struct write_throttle *throttle, const struct task *task, bool background);
void write_throttle_end(struct throttle_lane *lane);
