/* What a platform engineer does to keys' volumes. Each records its fault, and does nothing in a pool with none. */
#pragma once

#include "test/sim/users/pools.h"

void volumes_erase(const struct pool_plan *pool);
/* Labels a new claim for a key, whether or not that has one, and deletes it after `length`. */
void volumes_import(struct users *users, const struct pool_plan *pool, duration length);
