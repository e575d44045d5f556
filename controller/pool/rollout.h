/* Moves one pool to its current revision, step by step. Its timers are those of the pool's reconcile. */
#pragma once

#include "controller/fleet/pool_state.h"
#include "controller/pool/plan.h"
#include "controller/runtime/reconciler.h"

struct rollout;

/* On the wall clock, as in the Pool's status. Both are 0 while no instance is old. */
struct rollout_times {
    instant started_at, stepped_at;
};

/* Takes its times from the Pool's status, so a new term goes on where the last one was. */
struct rollout *rollout_new(const struct runtime *runtime, struct pool_state *state);
void rollout_free(struct rollout *rollout);
/* Notes that a rollout has begun or ended, and drains old instances that are still starting and are of no use. */
void rollout_follow(struct rollout *rollout);
/* Sets the view's `proven`, `replacement_ready`, `since_rollout` and `since_step`. */
void rollout_observe(const struct rollout *rollout, struct pool_view *view);
/* Whether pods should be made from the last good template, because the current one fails. */
bool rollout_falls_back(struct rollout *rollout, bool creates_refused, const struct work *work);
/* Returns whether the plan had it drain instances. */
bool rollout_step(struct rollout *rollout, const struct plan *plan, const struct work *work);
struct rollout_times rollout_times(const struct rollout *rollout);
