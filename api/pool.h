/* A Pool, with its defaults filled in. If `object.error` is set, only `object`, `status` and the API keys can be relied
 * on. */
#pragma once

#include "api/condition.h"
#include "api/handler.h"
#include "api/sandbox.h"
#include "api/template.h"
#include "api/web.h"
#include "base/object.h"

struct pool_scaling {
    int min_instances, max_instances;
    int max_instance_load; /* 0 for no limit, which only a pool with keys can have */
    int warm_min, warm_max;
    duration scale_down_delay, scale_to_zero_after, drain_timeout;
};

struct pool_rollout {
    duration delay, progress_deadline;
    duration busy_deadline; /* NEVER if unset */
    int history_limit;
};

struct pool_disruption {
    bool present, protect_busy;
    duration deadline;
};

#define REVISION_SIZE 11

struct pool_volume {
    char *name; /* in the pod; NULL if keys have no volume */
    char *spec; /* of the PersistentVolumeClaim, as JSON */
    char spec_hash[REVISION_SIZE];
    duration retain_for; /* NEVER if unset */
};

struct pool_keys {
    bool present;
    bool create_on_request;
    int per_instance, max_pending;
    duration idle_timeout;
    duration close_window;                 /* 0 without a close handler */
    duration max_lifetime, failover_after; /* NEVER if unset */
    struct handler construct, close, idle_check;
    struct pool_volume volume;
};

struct pool_tasks {
    bool present;
    int per_instance;
    struct handler *handlers;
    size_t handler_count;
    char **queues; /* ends with NULL; NULL when not present */
};

enum key_source { KEY_FROM_NONE, KEY_FROM_PATH, KEY_FROM_SUBDOMAIN, KEY_FROM_HEADER };

struct pool_gateway {
    bool present;
    bool token_auth;
    bool route_by_host;
    bool http2; /* to instances */
    bool strip_prefix, keep_key;
    enum key_source key_from;
    char *key_header;
    char **public_keys, **passive_prefixes; /* end with NULL; NULL when not present */
    duration hold_timeout;
    int max_held, max_concurrency;
    struct pool_web web;
};

/* The template's readiness check, where Berth can make it sooner than the kubelet would. */
struct pool_probe {
    int port;        /* 0 if it cannot */
    char *path;      /* NULL to only connect */
    duration period; /* of the kubelet's */
};

struct pool_counts {
    int instances, ready, idle, busy, draining, resources, desired;
};

/* Work that has no place yet. */
struct pool_waiting {
    int keys, tasks;
};

struct pool_status {
    int64_t observed_generation;
    struct pool_counts counts;
    struct pool_waiting waiting;
    bool has_selector;
    double load;
    char revision[REVISION_SIZE], ready_revision[REVISION_SIZE];
    instant rollout_started_at, rollout_stepped_at;
    struct condition ready, available, progressing, rolled_out, disruption_ready;
};

struct pool {
    struct object object;
    char *template; /* JSON */
    char revision[REVISION_SIZE];
    char **app_containers; /* ends with NULL; NULL for the template's own `containers` */
    int port;
    bool reuse;
    bool managed_network_policy;
    bool orphans; /* it is being deleted without its dependents */
    struct pool_probe probe;
    struct pool_scaling scaling;
    struct pool_rollout rollout;
    struct pool_disruption disruption;
    struct pool_keys keys;
    struct pool_tasks tasks;
    struct pool_gateway gateway;
    struct pool_sandbox sandbox;
    struct pool_status status;
};

extern const struct object_type pool_type;

/* The port in an object's annotation, or 0. */
int port_annotation(const cJSON *metadata);
/* Whether its protocol annotation says H2C. Without one, the protocol is HTTP1. */
bool http2_annotation(const cJSON *metadata);

/* Whether any of its ready instances takes requests, whatever else that does. */
static inline bool pool_serves_requests(const struct pool *pool)
{
    return pool->gateway.present && !pool->keys.present;
}

/* Whether gateways send anything to its instances. */
static inline bool pool_uses_gateways(const struct pool *pool)
{
    return pool->gateway.present || pool->sandbox.present;
}

/* Whether each of its keys has a volume. Takes NULL. */
static inline bool pool_has_volumes(const struct pool *pool)
{
    return pool && pool->keys.volume.name;
}

/* Why no request can ever name this key, as a literal; NULL if one can, or if the pool has no gateway. */
const char *pool_cannot_route(const struct pool *pool, const char *key);
/* The task handler of this name, or the first for NULL; NULL if there is none. */
const struct handler *pool_task_handler(const struct pool *pool, const char *name);
