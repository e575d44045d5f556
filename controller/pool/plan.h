/* How many instances a pool should have, and which of them should change. Pure, and O(1). */
#pragma once

#include "api/pool.h"

struct headcount {
    int starting, free, busy;
};

struct pool_view {
    const struct pool *pool;
    struct headcount current, old; /* by revision */
    int draining;
    int evacuating;  /* free ones that serve requests on a cordoned node; not in the headcounts */
    int room;        /* for keys or Tasks, on busy instances */
    int closed_room; /* the same, on those that take no new work */
    int waiting;     /* keys or Tasks */
    int waking;      /* keys whose own pod is about to be made; in the headcounts as busy */
    int closing;     /* those of `draining` that still have tenants */
    bool cycles;     /* a running job needs an instance */
    double load;
    int spares;
    bool doubted; /* the same work keeps failing on an instance, and should be tried on another */
    bool doubted_is_free;
    bool proven;            /* an instance of the current revision has been ready */
    bool falling_back;      /* none has, and the last good template can be used instead */
    bool replacement_ready; /* one has become ready since the last step of the rollout */
    duration since_work, since_rollout, since_step;
};

struct plan {
    int desired;
    bool full; /* work waits for which maxInstances leaves no room */
    int create, create_old;
    /* To remove once they have been surplus for scaleDownDelay, but no more than `removable` in all. */
    int surplus_old, surplus_current, removable;
    int replace_old;   /* free instances to remove now */
    int evacuate;      /* the same, of those on a cordoned node */
    int drop_free;     /* the same, of those that were made beyond the limit only to try their revision */
    int drop_starting; /* the same, of those of a revision that fails */
    int make_room;     /* the same, of any spares, for waking keys */
    bool close_old_busy;
    duration zero_in, step_in, deadline_in; /* timers; NEVER to stop one */
};

/* The instances that the load alone needs. */
int plan_load_instances(const struct pool *pool, double load);
struct plan plan_pool(const struct pool_view *view);
