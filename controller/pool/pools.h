/* The Pool reconciler: each pool's size, rollout and status, and the objects that go with it. */
#pragma once

#include "controller/fleet/fleet.h"

struct pools;

struct pools *pools_start(const struct runtime *runtime, struct fleet *fleet);
/* Whether a pod create is still unanswered. */
bool pools_creating(const struct pools *pools);
void pools_stop(struct pools *pools);
