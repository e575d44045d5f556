/*
 * The gateway's view of the cluster: which instance may take which request now. It knows neither sockets nor HTTP.
 *
 *     router ─► pool route ─► balancer, or key routes ─► routed requests ─► endpoints
 *
 * The router follows the caches and keeps the GatewayReport. A pool's route is made by its first request.
 */
#pragma once

#include "gateway/routing/instance_link.h"
#include "gateway/routing/pool_route.h"

struct informer;
struct kube_client;
struct router;

/* All of it outlives the router. The informers may not have synced yet. */
struct router_options {
    struct kube_client *client;
    struct informer *pools, *pods, *resources;
    struct instance_link *link;
    size_t max_requests;
    bool batch_activity;
    const char *namespace; /* the only one watched, or NULL */
    const char *system_namespace;
    const char *host_name;
    const char *pod_name, *pod_uid; /* of the gateway's own Pod, or NULL */
};

struct router *router_new(const struct router_options *options);
/* Every request and lookup must have ended. */
void router_free(struct router *router);

/* Writes the first report, once the caches have synced. Call it until router_is_registered. */
void router_register(struct router *router);
/* Whether its report exists. Only then does the controller wait for this gateway before it stops a pod. */
bool router_is_registered(const struct router *router);
/* From now on, the activity of keys without a request is recorded without delay. */
void router_flush(struct router *router);
/* Flushes, and deletes the report. */
void router_withdraw(struct router *router);
/* Keys that have requests, or activity to record. */
size_t router_key_count(const struct router *router);

/* NULL unless this pool is cached with a gateway or sandboxes. `*invalid` is set to why it does not decode, or to NULL.
 */
struct pool_route *router_find_pool(struct router *router, const char *pool_key, const char **invalid);
/* For a request that named no known pool. */
void router_count_unrouted(struct router *router, const struct request_outcome *outcome);
/* An instance has closed an idle connection. */
void router_note_idle_drop(struct router *router, const char *endpoint_id);

/*
 * Waits until the cache holds every Pool that exists now, so that a missing one can be refused. `done` runs once, from
 * the loop, unless the lookup is cancelled first. `fresh` is false if the API server did not answer.
 */
struct pool_lookup;
struct pool_lookup *router_look_up_pools(struct router *router, void (*done)(void *context, bool fresh), void *context);
void pool_lookup_cancel(struct pool_lookup *lookup);
