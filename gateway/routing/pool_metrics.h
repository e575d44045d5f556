/* The gateway's metrics for one pool, never for a key. */
#pragma once

#include "base/object.h"
#include "base/process.h"
#include "gateway/routing/refusal.h"

/* How a request ended. */
struct request_outcome {
    int status; /* 0 if the client got no answer */
    bool refused;
    enum refusal_reason reason;
    bool long_lived; /* a socket or an open-ended answer, whose length says nothing about load */
};

struct pool_metrics;

/* With NULL for the pool, it only counts requests that named no known pool. */
struct pool_metrics *pool_metrics_new(struct process *process, const struct object *pool);
/* Removes its series. */
void pool_metrics_free(struct pool_metrics *metrics);
void pool_metrics_count(struct pool_metrics *metrics, const struct request_outcome *outcome);
void pool_metrics_observe_hold(struct pool_metrics *metrics, double seconds);
void pool_metrics_observe_duration(struct pool_metrics *metrics, double seconds);
void pool_metrics_set_load(struct pool_metrics *metrics, int in_flight, int held);
