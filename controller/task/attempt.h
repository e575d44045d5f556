/*
 * This leader's part in one attempt of a Task: from the moment that it has a slot until its outcome is in the status.
 *
 * An attempt writes no status. It has its Task reconciled when there is something to write. Instants are on the wall
 * clock.
 */
#pragma once

#include "controller/handler/handler_client.h"
#include "controller/task/scheduling.h"
#include "controller/task/status.h"

struct attempt;
struct attempts;

/* It borrows the context. */
struct attempts *attempts_new(const struct scheduling_context *context, struct handler_client *handlers,
                              struct pod_notes *notes);
/* Frees every attempt and sends nothing more. Their Tasks' `scheduling` must still be there. */
void attempts_free(struct attempts *attempts);
size_t attempts_count(const struct attempts *attempts);
/* Stops the attempt that a note names, if its Task is gone. It holds a slot until then. */
void attempts_stop_orphan(struct attempts *attempts, struct instance *instance, const struct attempt_note *note);
/* Gives back those whose call has not started. Returns whether another leader could learn the outcome of all others. */
bool attempts_wind_down(struct attempts *attempts);

/* Both borrow `scheduling` until attempt_drop. This one takes the slot over. */
struct attempt *attempt_new(struct attempts *attempts, const struct task *task, struct scheduling *scheduling,
                            struct task_slot *slot);
/* Takes over the attempt that the status names: attaches to it, or ends it as lost. */
struct attempt *attempt_attach(struct attempts *attempts, const struct task *task, struct scheduling *scheduling,
                               instant now);
/* Parts it from its Task, and makes the handle void. A call that still runs is stopped first. */
void attempt_drop(struct attempt *attempt);

/* Gives it the version of its Task that a reconcile works on. */
void attempt_set_task(struct attempt *attempt, const struct task *task);
/* Sets the members of the view that are about the attempt. */
void attempt_observe(const struct attempt *attempt, struct task_view *view);
enum attempt_stage attempt_stage(const struct attempt *attempt);
/* From a 202, or NULL. */
const char *attempt_location(const struct attempt *attempt);
/* Once it has ended. */
const struct attempt_outcome *attempt_outcome(const struct attempt *attempt);

/* Gets an input that is too large for the cache, unless that is under way. `done` may drop the attempt. */
void attempt_fetch_input(struct attempt *attempt, void (*done)(void *context, const char *failure), void *context);
/* Fixes the attempt's number, time, epoch and input, for the write that says Running. */
const struct attempt_start *attempt_prepare(struct attempt *attempt, instant now);
/* Only once the status shows that write. */
void attempt_call(struct attempt *attempt);
/* Because the Task is cancelled or its key has closed. */
void attempt_stop(struct attempt *attempt);
