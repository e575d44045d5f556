/*
 * A worker is an instance that has task slots, or Tasks that wait for just that instance. This module asks the fleet
 * for slots, lends them out, and gives back those that go unused.
 *
 * A change only marks a worker as dirty. Its slots and its pool's sums are current after worker_review.
 */
#pragma once

#include "api/task.h"
#include "controller/fleet/instance.h"
#include "controller/task/backlog.h"

/* The right to run one Task on an instance. */
struct task_slot;

/* `changed` runs when the instance has changed or gone. It may release this slot, but no other. */
void task_slot_watch(struct task_slot *slot, void (*changed)(void *context), void *context);
/* NULL once the instance has gone. Takes NULL. */
struct instance *task_slot_instance(const struct task_slot *slot);
/* Whether a Task without a key may still start in it. */
bool task_slot_is_usable(const struct task_slot *slot);
/* A Task has run in it, or may have. Without `reuse` that spends the instance. */
void task_slot_note_run(const struct task_slot *slot);
/* Takes NULL. */
void task_slot_release(struct task_slot *slot);

/* The rest is for the dispatcher. */

struct worker;
struct workers;

/* `dirtied` says that workers_first_dirty has a worker. It must not call back. */
struct workers *workers_new(struct process *process, void (*dirtied)(void *context), void *context);
/* Every slot must have been released, and every backlog emptied. */
void workers_free(struct workers *workers);
struct worker *workers_find(const struct workers *workers, const struct instance *instance);
/* Makes it if need be. The instance must be in a pool. */
struct worker *workers_get(struct workers *workers, struct instance *instance);
struct worker *workers_first_dirty(const struct workers *workers);
void workers_mark_pool_dirty(const struct workers *workers, const char *pool_key);
/* A pool's slots that have been asked for and have no Task. */
int64_t workers_spare_slots(const struct workers *workers, const char *pool_key);
/* A worker of the pool with a slot that can be used now, or NULL. */
struct worker *workers_first_vacant(const struct workers *workers, const char *pool_key);

struct instance *worker_instance(const struct worker *worker);
const char *worker_pool_key(const struct worker *worker);
/* Whether a Task without a key may start on it, given a slot. */
bool worker_takes_tasks(const struct worker *worker);
void worker_mark_dirty(struct worker *worker);
void worker_mark_clean(struct worker *worker);
/* Tells its slots that the instance has changed. */
void worker_note_change(struct worker *worker);
/* For an instance that has gone: tells its slots, and frees it. Its backlog must be empty. */
void worker_remove(struct worker *worker);

/* Lets a Task wait for this worker alone: one on a key that it holds, or a retry that avoids another instance. */
void worker_enqueue(struct worker *worker, struct backlog_item *item, const struct task *task);
/* Each takes the next out of its backlog, or returns NULL: any; one that it can no longer run; one that it can now. */
struct backlog_item *worker_dequeue(struct worker *worker);
struct backlog_item *worker_dequeue_rejected(struct worker *worker);
struct backlog_item *worker_dequeue_runnable(struct worker *worker);
struct task_slot *worker_take_slot(struct worker *worker);
/* Brings its slots and its pool's sums up to date, and marks it clean. Frees it if it has nothing left. */
void worker_review(struct worker *worker, bool pool_has_waiting);
