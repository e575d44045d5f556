/* The Pool reconciler: each pool's size, rollout and status, and the objects that go with it. */
#pragma once

#include "api/revision.h"
#include "controller/fleet/fleet.h"

struct pools;

struct pools *pools_start(const struct runtime *runtime, struct fleet *fleet);
/* The last template that had a ready instance, while the current one has had none; else NULL. It is borrowed. */
const struct revision *pools_last_good_template(const struct pools *pools, const struct pool_state *state);
/* Whether that one makes the pool's pods, because the current one fails. */
bool pools_fall_back(const struct pools *pools, const struct pool_state *state);
/* Whether a pod create is still unanswered. */
bool pools_creating(const struct pools *pools);
void pools_stop(struct pools *pools);
