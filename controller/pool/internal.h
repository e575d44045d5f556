/* What the files of the Pool reconciler share with each other. */
#pragma once

#include "api/revision.h"
#include "base/metrics.h"
#include "controller/fleet/fleet.h"
#include "controller/pool/plan.h"
#include "controller/pool/surplus.h"
#include "controller/pool/tracker.h"
#include "controller/runtime/reconciler.h"

struct pools {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct reconciler *reconciler;
    struct policies *network_policies, *budgets;
    struct revisions *revisions;
    struct informer_index *resources_by_pool;
    struct informer_subscription pool_events, resource_events;
    struct fleet_listener listener;
    struct metrics_collector collector;
    struct growths *growths;
    int creates_in_flight;
};

/* How the server has taken the pods of one template. */
struct create_history {
    struct cause *refusal; /* of the last create */
    unsigned refusals;
    instant create_after; /* monotonic */
};

/* What the reconciler remembers of one pool. Times are monotonic unless they are part of the status. */
struct sizing {
    struct tracker tracker;
    struct rate claims;
    instant ticked_at; /* 0 while there is nothing to track */
    int load_instances;
    double load;
    int desired;
    struct surplus surplus;

    char revision[REVISION_SIZE];
    instant rollout_started_at, rollout_stepped_at; /* wall */
    bool falling_back;                              /* on the last good template, because the current one fails */

    struct create_history creates[AGE_COUNT];

    instant yielding_since; /* to keys that are being bound */
    instant growing_since;  /* without a look at the status */
    instant status_written_at, obstacle_set_at;
};

void pool_reconcile(void *context, const char *key, struct work *work);

/*
 * Creates pods of an earlier template, or for NULL of the current one, in doubling batches until `count` exist or one
 * is refused. Then ends `work`.
 */
void growth_start(struct pools *pools, const struct group *group, const struct revision *earlier, int count,
                  struct work *work);
void growths_init(struct pools *pools);
void growths_free(struct pools *pools);
