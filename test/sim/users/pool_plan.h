/* What a Pool of a run is to be like, as the dice decide it. */
#pragma once

#include "test/sim/core/world.h"

/* Well above what G5 allows the clocks to differ by. */
#define SHORTEST_IDLE (10 * SECOND)

/* Afterwards only pools.c changes it. */
struct pool_plan {
    struct world *world;
    const char *name, *namespace;
    int keys_per_instance; /* 0 without keys */
    int key_count;         /* how many keys its users have */
    bool has_gateway, has_tasks, has_volumes;
    int max_instances;
    duration idle_timeout;
    int version; /* of the image */
    bool bad, away;
    const char *pod, *scaling, *keys, *rest; /* the parts of the spec that never change */
};

struct pool_plan *pool_plan_invent(struct world *world, int number);
/* One with keys, a gateway and ready spares, and nothing else. */
struct pool_plan *pool_plan_plain(struct world *world, const char *name, int keys_per_instance);
