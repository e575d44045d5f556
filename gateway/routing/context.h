/* What the modules of routing work with. The router and each pool's route fill these in, and the others only read. */
#pragma once

#include "api/pool.h"
#include "base/process.h"
#include "gateway/routing/batcher.h"
#include "gateway/routing/instance_link.h"
#include "gateway/routing/reporter.h"
#include "informer/informer.h"

struct routing_context {
    struct process *process;
    struct kube_client *client;
    struct informer *pools, *pods, *resources;
    struct informer_index *pods_by_pool, *pending_keys_by_pool;
    struct instance_link *link;
    struct reporter *reporter;
    struct batcher *batcher; /* NULL without --batch-activity */
    struct log_throttle *warnings;
    size_t max_requests; /* of all pools together */
};

struct pool_context {
    const struct routing_context *routing;
    struct process *process;
    const struct pool *pool; /* the last version that decoded */
};

static inline void routing_warn(const struct routing_context *routing, const char *message, const char *error)
{
    log_warn_throttled(routing->process, routing->warnings, message, error);
}
