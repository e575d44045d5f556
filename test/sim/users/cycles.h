/* A pool's CycleJob, and its owner, who suspends it or deletes it and creates it again. */
#pragma once

#include "test/sim/users/pools.h"

struct cycle_plan;

struct cycle_plan *cycles_create(struct users *users, const struct pool_plan *pool);
/* Records the fault. */
void cycles_interfere(struct cycle_plan *plan);
/* Whether its status shows a cycle that succeeded after that wall time. A Broadcast may rightly have nowhere to run. */
bool cycles_have_run(const struct cycle_plan *plan, instant since);
void cycles_delete(struct cycle_plan *plan);
