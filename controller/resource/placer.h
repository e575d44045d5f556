/*
 * Gives instances to the keys that wait for one, first come, first served. A key is its resource's `namespace/name`.
 * One that has a volume cannot use a spare, and is granted room for a pod of its own. That room stays taken for as long
 * as the pod's create may commit, even if the key stops waiting (G3).
 */
#pragma once

#include "controller/fleet/fleet.h"
#include "controller/runtime/reconciler.h"
#include "controller/volume/volumes.h"

struct placer;

struct placement {
    struct pool_state *state;
    bool needs_own_pod;
    const char *failed_on; /* the UID of a pod that the key should avoid, or NULL */
};

/* A key is put into `keys` when it stops waiting, when it is granted room, and when the cause of its wait has changed.
 */
struct placer *placer_start(const struct runtime *runtime, struct fleet *fleet, const struct volumes *volumes,
                            struct reconciler *keys);
void placer_free(struct placer *placer);
/* May claim an instance or grant room at once. */
void placer_add(struct placer *placer, const char *key, struct placement placement);
/* Does nothing to a key that does not wait. */
void placer_remove(struct placer *placer, const char *key);
/* For each reconcile of a key. Frees the room that it has left behind, once no pod can come to fill it. */
void placer_review(struct placer *placer, const char *key);
/* Whether the key waits in this very pool, and for the same. Takes NULL for the pool. */
bool placer_has(const struct placer *placer, const char *key, struct placement placement);
/* A grant lasts until the key has a binding, or is removed. */
bool placer_has_granted(const struct placer *placer, const char *key);
