/*
 * Keeps a key awake for a Task or a CycleJob. A hold is activity: it creates or wakes the key's resource, as a request
 * would, and the idle clock starts when the last hold goes.
 */
#pragma once

#include "controller/resource/closer.h"
#include "controller/runtime/reconciler.h"

struct volumes;

struct key_hold;
struct key_holds;

/* `changed` runs from the loop whenever the answers below may have changed. It must not release any hold. */
struct key_hold *key_hold_acquire(struct key_holds *holds, const struct pool *pool, const char *key,
                                  void (*changed)(void *context), void *context);
/* Takes NULL. */
void key_hold_release(struct key_hold *hold);
/* Says whether its work runs. An instance that is leaving waits for running work, as for an open request. */
void key_hold_set_running(struct key_hold *hold, bool running);
/* The instance on which the key's binding is live, with that binding's epoch; else NULL. */
struct instance *key_hold_instance(const struct key_hold *hold, int64_t *epoch);
/* Why there is no instance. Borrowed until the loop next runs. */
struct cause key_hold_obstacle(const struct key_hold *hold);

/* The rest is for the resource reconciler. It names a key by its resource's `namespace/name`. */

struct key_activity {
    bool held, running;
    instant held_until;         /* wall; when the last hold ended, or 0 if that need not be recorded any more */
    const char *pool_key, *key; /* while it is held */
};

/* A key is put into `keys` when its activity has changed. */
struct key_holds *key_holds_new(const struct runtime *runtime, struct fleet *fleet, struct volumes *volumes,
                                const struct closer *closer, struct reconciler *keys);
/* Every hold must have been released. */
void key_holds_free(struct key_holds *holds);
/* At the start of a key's reconcile. `resource` may be NULL. */
struct key_activity key_holds_observe(struct key_holds *holds, const char *resource_key,
                                      const struct resource *resource);
/* A write that ends the key's binding is in flight. Until its next reconcile, holds find no instance. */
void key_holds_note_closing(struct key_holds *holds, const char *resource_key);
/* Tells the key's holds, which then look again from the loop. */
void key_holds_notify(const struct key_holds *holds, const char *resource_key);
/* Has the keys of this pool reconciled that are held or were; for NULL, those of all pools. */
void key_holds_enqueue(const struct key_holds *holds, const char *pool_key);
