/* Follows which nodes are cordoned, for the Pools that ask for that. For the fleet's own modules. */
#pragma once

#include "api/pod.h"
#include "controller/runtime/optional_cache.h"

struct cordons;

/* `changed` runs from the loop with a node's name, or with NULL when the access to Nodes has changed. */
struct cordons *cordons_new(const struct runtime *runtime, void (*changed)(void *context, const char *node),
                            void *context);
void cordons_free(struct cordons *cordons);
/* Nodes are watched only from the first call of this. */
void cordons_watch(struct cordons *cordons);
enum cache_access cordons_access(const struct cordons *cordons);
/* Since when a pod's node is cordoned, on the wall clock, or 0. `known` is the last answer. `pool` may be NULL. */
instant cordons_since(const struct cordons *cordons, const struct pod *pod, const struct pool *pool, instant known);
