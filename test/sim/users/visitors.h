/* The people behind a pool's requests. They like to come back just when their key is about to close. */
#pragma once

#include "test/sim/users/pools.h"

void visitors_start(struct users *users, const struct pool_plan *pool);
/* Sends the pool, or each of its keys on that pod, a few quick requests, as clients do that have just been cut off. */
void visitors_retry(struct users *users, const struct pool_plan *pool, const struct pod_record *pod);
/* Asks for each of the pool's keys until it is served. `*waiting` counts those that have not been. */
void visitors_insist(struct users *users, const struct pool_plan *pool, int *waiting);
