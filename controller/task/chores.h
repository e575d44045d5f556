/*
 * Limits the writes that start or end no attempt. Thousands of Tasks can expire or lose their pool at once, and a Task
 * whose write is queued could not be taken meanwhile. Each pool or queue has its own limit, so none waits for another.
 */
#pragma once

#include "api/task.h"
#include "controller/runtime/reconciler.h"

/* Set the first two members, and zero the rest. */
struct chores {
    struct process *process;
    struct reconciler *reconciler;
    struct map lanes;
};

struct chore_lane;

/* NULL if too many are in flight. The Task is then reconciled again when its turn has come. */
struct chore_lane *chore_begin(struct chores *chores, const struct task *task, bool background);
void chore_end(struct chore_lane *lane);
/* Ends them all. */
void chores_clear(struct chores *chores);
