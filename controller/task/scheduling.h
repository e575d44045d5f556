/*
 * Chooses where one Task waits: for any instance of its pools, for the instance that has its key, or, for a retry, for
 * another instance than the one that it failed on. It also holds the Task's key.
 */
#pragma once

#include "controller/resource/key_hold.h"
#include "controller/task/dispatcher.h"

struct scheduling;

/* What all Tasks share. It must outlive them. */
struct scheduling_context {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct key_holds *holds;
    struct dispatcher *dispatcher;
    struct reconciler *tasks; /* gets the Task's key when its key's instance may have changed */
};

/* `key` is the Task's `namespace/name`, and is borrowed. */
struct scheduling *scheduling_new(const struct scheduling_context *context, const struct task *task, const char *key);
void scheduling_free(struct scheduling *scheduling);
/*
 * Queues the Task, or moves it. Returns what keeps it from starting, other than its turn, for the caller to free; or
 * NULL. Sets `*look_again_at` if the choice changes with time. Instants are on the wall clock.
 */
struct cause *scheduling_queue(struct scheduling *scheduling, const struct task *task, instant now,
                               instant *look_again_at);
/* Keeps the hold on its key. */
void scheduling_unqueue(struct scheduling *scheduling);

void scheduling_hold_key(struct scheduling *scheduling, const struct task *task, const struct pool *pool);
void scheduling_release_key(struct scheduling *scheduling);
/* As key_hold_set_running. Does nothing without a key. */
void scheduling_set_running(const struct scheduling *scheduling, bool running);
/* The instance that has its key, if that is fit to run it, with the binding's epoch; else NULL. */
struct instance *scheduling_key_instance(const struct scheduling *scheduling, int64_t *epoch);
