/* Who takes part in one run. run.c assembles it. */
#pragma once

#include "test/sim/berth/replica.h"
#include "test/sim/users/cycles.h"
#include "test/sim/users/sandboxes.h"

#define CONTROLLER_COUNT 2
#define MOST_GATEWAYS 3
#define MOST_POOLS 3

struct cast {
    struct world *world;
    struct cluster *cluster;
    struct traffic *traffic;
    struct users users;
    struct replica *replicas[CONTROLLER_COUNT + MOST_GATEWAYS]; /* the controllers come first */
    int replica_count;
    struct pool_plan *pools[MOST_POOLS];
    int pool_count;
    struct cycle_plan *cycles[MOST_POOLS];
    int cycle_count;
    struct sandbox_users *sandbox_users; /* or NULL */
};
