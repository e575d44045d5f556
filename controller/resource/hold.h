/*
 * Keeps a key awake for a Task or a CycleJob. A hold is activity: it creates or wakes the key's resource, as a request
 * would, and the idle clock starts when the last hold goes.
 */
#pragma once

#include "controller/fleet/fleet.h"

struct key_hold;
struct resources;

/* `changed` runs from the loop whenever the answers below may have changed. It must not release any hold. */
struct key_hold *key_hold_acquire(struct resources *resources, const struct pool *pool, const char *key,
                                  void (*changed)(void *context), void *context);
/* Takes NULL. */
void key_hold_release(struct key_hold *hold);
/* Says that its work has started. An instance that is leaving then waits for the release, as for an open request. */
void key_hold_set_running(struct key_hold *hold, bool running);
/* The instance on which the key is constructed and takes new work, with that binding's epoch; else NULL. */
struct instance *key_hold_instance(const struct key_hold *hold, int64_t *epoch);
/* Why there is no instance. Borrowed until the loop next runs. */
struct cause key_hold_obstacle(const struct key_hold *hold);
