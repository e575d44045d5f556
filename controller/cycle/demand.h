/* Asks a job's pool for what the job needs: one instance that is up, or its key. */
#pragma once

#include "api/cycle.h"
#include "controller/resource/key_hold.h"

struct cycle_demand;
struct cycle_demands;

/* A job's key is put into `jobs` when its Pool or its key changes, and when the pool gains or loses its last instance.
 */
struct cycle_demands *cycle_demands_new(const struct runtime *runtime, struct fleet *fleet, struct key_holds *holds,
                                        struct reconciler *jobs);
/* Every demand must have been freed. */
void cycle_demands_free(struct cycle_demands *demands);

/* `key` is the job's `namespace/name`, and is borrowed. It asks for nothing yet. */
struct cycle_demand *cycle_demand_new(struct cycle_demands *demands, const char *key);
void cycle_demand_free(struct cycle_demand *demand);
/* `pool` is NULL if the job should not run. It then asks for nothing, but still hears of the pool that it names. */
void cycle_demand_update(struct cycle_demand *demand, const struct cycle_job *job, const struct pool *pool);
/* The hold on the job's key, or NULL. */
const struct key_hold *cycle_demand_hold(const struct cycle_demand *demand);
