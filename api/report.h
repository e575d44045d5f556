/* A GatewayReport: what one gateway tells the controller. */
#pragma once

#include "base/object.h"

#define REPORT_HEARTBEAT (10 * SECOND)

/* Sums since `report_pool.since`. */
struct request_totals {
    int64_t finished;
    int64_t timed;                         /* those of them that were neither sockets nor streams */
    double duration_sum, duration_squares; /* of those, in seconds, without the time spent held */
};

/* What was added to `earlier` to give `totals`. No sum is below zero. */
struct request_totals request_totals_since(struct request_totals totals, struct request_totals earlier);

struct report_instance {
    char *uid;
    int in_flight;
};

struct report_pool {
    char *namespace, *name;
    instant since; /* when the gateway began these totals; a new value means that they started again from zero */
    struct request_totals totals;
    int in_flight, held;
    struct report_instance *instances; /* those with requests, in a pool with keys and a maxInstanceLoad */
    size_t instance_count;
};

/* A key's binding to an instance. */
struct report_binding {
    char *uid; /* the pod's */
    int64_t epoch;
};

struct report_spec {
    char *namespace;   /* the only one that it watches, or NULL */
    char *pod_version; /* it has acted on every Pod change up to this one */
    instant heartbeat;
    char **draining; /* UIDs of draining instances that it still uses; ends with NULL */
    struct report_pool *pools;
    size_t pool_count;
    struct report_binding *bindings; /* those on leaving pods that still have a request, socket or stream open */
    size_t binding_count;
    bool lists_bindings; /* false for an older gateway, which does not hold the keys of a leaving pod */
    bool batches;        /* it relies on the leader to read its ActivityRecords */
    char **failing;      /* UIDs of instances that fail its connections where others succeed; ends with NULL */
};

struct report {
    struct object object;
    struct report_spec spec;
};

extern const struct object_type report_type;

/* The object's `spec`. */
cJSON *report_spec_json(const struct report_spec *spec);
