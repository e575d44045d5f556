/*
 * Ends bindings: calls `close` until it succeeds, and then lets the claim go. It needs no KeyedResource, so it also
 * ends the bindings of one that was deleted.
 */
#pragma once

#include "controller/fleet/fleet.h"
#include "controller/handler/handler_client.h"

struct closer;

struct closer *closer_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers);
void closer_free(struct closer *closer);
/* `since` is on the wall clock, and starts the time for which a failing `close` is retried. Only the first call counts.
 */
void closer_end(struct closer *closer, struct binding *binding, instant since);
bool closer_is_ending(const struct closer *closer, const struct binding *binding);
/* Stops ending it. Call it before binding_revive. */
void closer_forget(struct closer *closer, const struct binding *binding);
/* The binding that a resource holds, as opposed to those that are left over from earlier ones; or NULL. */
struct binding *closer_current_binding(const struct closer *closer, const struct resource *resource);
