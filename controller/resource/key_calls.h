/*
 * The calls that a key's next step depends on: `construct` and `idleCheck`. Each takes the key's work over, keeps the
 * answer for the next reconcile, and runs the key again. A key is its resource's `namespace/name`.
 */
#pragma once

#include "controller/fleet/fleet.h"
#include "controller/handler/handler_client.h"
#include "controller/resource/decide.h"
#include "controller/runtime/reconciler.h"

struct key_calls;

struct key_calls *key_calls_new(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers);
void key_calls_free(struct key_calls *calls);
void key_calls_construct(struct key_calls *calls, struct binding *binding, const struct resource_view *view,
                         struct work *work);
void key_calls_check_idle(struct key_calls *calls, struct binding *binding, const struct resource_view *view,
                          struct work *work);

/* Whether a call for an earlier resource of the same name has taken the key's work over. */
bool key_calls_hold_up(const struct key_calls *calls, const struct resource *resource);

/* The rest is for the key's reconcile, so no call of the key is in flight. */

/* Puts the answers for the view's resource and this binding, which may be NULL, into the view. Drops outdated ones. */
void key_calls_observe(struct key_calls *calls, const struct binding *binding, struct resource_view *view);
/* The UID of the pod where the key's last `construct` failed, or NULL. */
const char *key_calls_failed_on(const struct key_calls *calls, const char *key);
/* For a key whose resource has gone. */
void key_calls_forget(struct key_calls *calls, const char *key);
