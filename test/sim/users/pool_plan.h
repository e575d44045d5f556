/* What a Pool of a run is to be like, as the dice decide it. */
#pragma once

#include "test/sim/core/world.h"

/* Well above what G5 allows the clocks to differ by. */
#define SHORTEST_IDLE (10 * SECOND)

#define TEMPLATE_API_KEY "an-api-key"
#define TEMPLATE_MAX_TIMEOUT 60 /* seconds */
#define TEMPLATE_USERS 3

/* Afterwards only pools.c changes it, and the users of a template their IDs. */
struct pool_plan {
    struct world *world;
    const char *name, *namespace;
    int keys_per_instance; /* 0 without keys */
    int key_count;         /* how many keys its users have */
    bool has_gateway, has_tasks, has_volumes, is_template;
    const char *sandbox_ids[TEMPLATE_USERS]; /* each user's latest, or NULL */
    int max_instances;
    duration idle_timeout;
    int version; /* of the image */
    bool bad, away;
    const char *pod, *scaling, *keys, *rest; /* the parts of the spec that never change */
};

struct pool_plan *pool_plan_invent(struct world *world, int number);
/* A template of sandboxes. It has no visitors and no Tasks. */
struct pool_plan *pool_plan_template(struct world *world);
/* One with keys, a gateway and ready spares, and nothing else. */
struct pool_plan *pool_plan_plain(struct world *world, const char *name, int keys_per_instance);
