/* Ends bindings: calls `close` until it succeeds, then lets the claim go. It needs no resource, so it serves orphans
 * too. */
#pragma once

#include "controller/fleet/binding.h"
#include "controller/handler/handler_client.h"

struct closer;

struct closer *closer_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers);
void closer_free(struct closer *closer);
/* `since` is on the wall clock, and starts the time for which a failing close is retried. */
void closer_end(struct closer *closer, struct binding *binding, instant since);
/* The Pool whose handlers apply to a binding, or NULL. */
const struct pool *binding_pool(const struct binding *binding);
