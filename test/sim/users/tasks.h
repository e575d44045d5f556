/* Those who submit a pool's Tasks, and who cancel, delete and create them again. */
#pragma once

#include "test/sim/users/pools.h"

void tasks_start_submitting(struct users *users, const struct pool_plan *pool);
/* Picks an unfinished Task, if there is one, and records the fault. */
void tasks_interfere(struct users *users);
