/*
 * Follows one pool's load and its rate of claims, which say how many instances and spares it needs, and removes the
 * instances that have been surplus for long enough. Its timers are those of the pool's reconcile.
 */
#pragma once

#include "controller/fleet/pool_state.h"
#include "controller/pool/plan.h"
#include "controller/runtime/reconciler.h"

struct autoscaler;

struct autoscaler *autoscaler_new(const struct runtime *runtime, struct pool_state *state);
void autoscaler_free(struct autoscaler *autoscaler);
/* Sets the view's `load` and `spares`. It reads `pool` and `since_work`. */
void autoscaler_observe(struct autoscaler *autoscaler, struct pool_view *view, const struct work *work);
/* Returns whether it has drained any instance. */
bool autoscaler_scale_down(struct autoscaler *autoscaler, const struct plan *plan, const struct work *work);
/* As last observed. */
double autoscaler_load(const struct autoscaler *autoscaler);
