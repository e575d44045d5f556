/*
 * Waiting until a cache is fresh enough. It costs requests only while someone waits.
 *
 * A wait answers exactly once, from the loop and never from inside the call that began it, unless it is cancelled
 * first. Its handle is void after either. `failure` is NULL on success; past the deadline it names the wanted and the
 * current version.
 */
#pragma once

#include "informer/informer.h"

#define FRESHNESS_DEADLINE (3 * SECOND)

struct freshness_wait;

typedef void freshness_callback(void *context, const char *failure);

/* Until the store holds everything that was committed before this call. */
struct freshness_wait *freshness_wait_now(struct informer *informer, duration deadline, freshness_callback *callback,
                                          void *context);
/* For one's own write: until the store has reached the resourceVersion that it returned. */
struct freshness_wait *freshness_wait_version(struct informer *informer, const char *version, duration deadline,
                                              freshness_callback *callback, void *context);
/* For one's own delete, or after a conflict: until `stale` is gone from the store or replaced by a later version. */
struct freshness_wait *freshness_wait_change(struct informer *informer, const struct object *stale, duration deadline,
                                             freshness_callback *callback, void *context);
/* Takes NULL. */
void freshness_cancel(struct freshness_wait *wait);
