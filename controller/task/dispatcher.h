/*
 * Gives slots to waiting Tasks, by priority and then in turns, and asks the fleet for the slots and pods that are
 * missing.
 *
 * Changes only mark things as dirty. The dispatcher then runs once for all of them, from the loop.
 */
#pragma once

#include "controller/fleet/fleet.h"
#include "controller/runtime/reconciler.h"
#include "controller/task/pod_notes.h"
#include "controller/task/workers.h"

struct dispatcher;
/* A Task's place among those that wait. */
struct waiting_task;

struct dispatcher_options {
    const struct runtime *runtime;
    struct fleet *fleet;
    const struct pod_notes *notes; /* a pool is passed over until its notes are known */
    struct reconciler *tasks;      /* gets a waiting Task's key when it should choose anew where to wait */
    /* From the loop: the Task of this key is no longer queued, and has this slot. Call task_slot_watch on it. */
    void (*granted)(void *context, const char *key, struct task_slot *slot);
    void *context;
};

/* It grants nothing until dispatcher_open. */
struct dispatcher *dispatcher_new(struct dispatcher_options options);
/* Every waiting_task must have been freed, and every slot released. */
void dispatcher_free(struct dispatcher *dispatcher);
void dispatcher_open(struct dispatcher *dispatcher);
/* Takes a pool up again, now that its notes have been read. */
void dispatcher_resume_pool(struct dispatcher *dispatcher, const char *pool_key);
/* A slot beyond all limits, for an attempt that runs already. The instance must be in a pool. */
struct task_slot *dispatcher_adopt(struct dispatcher *dispatcher, struct instance *instance);
/* Whether a Task without a key could start on this instance, given a slot. It must be in a pool. */
bool dispatcher_can_use(struct dispatcher *dispatcher, struct instance *instance);

/* It is not queued yet. `key` is borrowed. `sequence` orders the Tasks that were created in one second. */
struct waiting_task *waiting_task_new(struct dispatcher *dispatcher, const struct task *task, const char *key,
                                      uint64_t sequence);
/* Takes NULL. */
void waiting_task_free(struct waiting_task *waiting);
/* Whether it stands for this version of its Task too, because that asks the same of a pool. */
bool waiting_task_fits(const struct waiting_task *waiting, const struct task *task);
/* The pools that can run it, as in pool_match_pools. */
const struct pool *const *waiting_task_pools(const struct waiting_task *waiting);
/* Why it has no pool, or why none of its pools has an instance; else NULL. */
const struct cause *waiting_task_obstacle(const struct waiting_task *waiting);
/* Queues it for one instance, or for NULL for any of its pools. It keeps its place if it is queued so already. */
void waiting_task_queue(struct waiting_task *waiting, const struct task *task, struct instance *instance);
void waiting_task_unqueue(struct waiting_task *waiting);
/* The one instance that it is queued for, or NULL. */
struct instance *waiting_task_instance(const struct waiting_task *waiting);
