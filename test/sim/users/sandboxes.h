/* The users of a template. Each has one sandbox at a time, and likes to call just when its timeout passes. */
#pragma once

#include "test/sim/users/pools.h"

struct sandbox_users;

struct sandbox_users *sandboxes_start(struct users *users, struct pool_plan *pool);
/* Each connects to its sandbox, or to a new one, until it has written a file. `*waiting` counts those that have not. */
void sandboxes_insist(struct sandbox_users *all, int *waiting);
