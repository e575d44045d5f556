/* Gives instances to the keys that wait for one, first come, first served. A key is its resource's `namespace/name`. */
#pragma once

#include "controller/fleet/fleet.h"
#include "controller/runtime/reconciler.h"

struct placer;

/* A key is put into `keys` when it stops waiting, and when the cause of its wait has changed. */
struct placer *placer_start(const struct runtime *runtime, struct fleet *fleet, struct reconciler *keys);
void placer_free(struct placer *placer);
/* May claim an instance at once. `failed_on` is the UID of a pod that the key should avoid, or NULL. */
void placer_add(struct placer *placer, const char *key, struct pool_state *state, const char *failed_on);
/* Does nothing to a key that does not wait. */
void placer_remove(struct placer *placer, const char *key);
/* Whether the key waits in this very pool. Takes NULL for the pool. */
bool placer_has(const struct placer *placer, const char *key, const struct pool_state *state);
