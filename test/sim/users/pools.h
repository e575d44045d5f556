/* The Pools of a run, and the platform engineer who edits them. */
#pragma once

#include "test/sim/users/pool_plan.h"
#include "test/sim/users/users.h"

/* Each makes a plan, and creates its Pool. */
struct pool_plan *pools_invent(struct world *world, int number);
struct pool_plan *pools_template(struct world *world);
struct pool_plan *pools_plain(struct world *world, const char *name, int keys_per_instance);

/* Some of them are no DNS labels. In a template they are its users' sandboxes. */
const char *pools_key(const struct pool_plan *pool, int number);
const char *pools_resource_name(const struct pool_plan *pool, const char *key);

/* Each records its fault, and does nothing while the Pool is away. A bad template is mended after `length`. */
void pools_roll_out(struct pool_plan *pool);
void pools_spoil(struct pool_plan *pool, duration length);
void pools_edit(struct pool_plan *pool);
void pools_recreate(struct pool_plan *pool);
void pools_delete_key(struct pool_plan *pool);
