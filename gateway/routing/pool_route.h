/*
 * One Pool as this gateway serves it, and a request's way through it.
 *
 * The owner of a request opens it, waits until its state (request.h) is granted, tells what becomes of it on that
 * instance, and closes it. Calls that take a request also work once its pool has gone.
 */
#pragma once

#include "api/pod.h"
#include "gateway/routing/pool_metrics.h"
#include "gateway/routing/request.h"

struct pool_route;
struct resource;
struct routing_context;

/* The last version of the Pool that decoded. */
const struct pool *pool_route_pool(const struct pool_route *route);
/* How many of its keys the cache shows as waiting for an instance. */
int pool_route_pending_keys(const struct pool_route *route);
/* For a request that is refused before it is opened. */
void pool_route_count(struct pool_route *route, const struct request_outcome *outcome);

/* The request may be granted, held or refused already. `key` is NULL in a pool without keys. */
struct routed_request *pool_route_open(struct pool_route *route, const char *key, bool passive,
                                       struct fingerprint fingerprint);
/* Gives back what it has, and asks again. It keeps its place in the order of arrival. */
void pool_route_retry(struct routed_request *request);
/* Like pool_route_retry, but for another instance. Returns false, and does nothing, if there is none or it has moved
 * once. */
bool pool_route_retry_elsewhere(struct routed_request *request);
/* Refuses a request whose time is up, with what it was waiting for. */
void pool_route_expire(struct routed_request *request);
/* Counts and frees it. */
void pool_route_close(struct routed_request *request, const struct request_outcome *outcome);

/* Frees one that has only waited for its key, and does not count it. */
void pool_route_withdraw(struct routed_request *request);

/* Where a granted request goes. It is valid until the loop runs. */
struct destination {
    const struct pod *pod;
    const char *endpoint_id;
    int port;
    bool http2;
    int64_t epoch; /* 0 in a pool without keys */
    bool leaving;
    bool open; /* false if the request must not be sent after all, and has to ask again */
};

struct destination pool_route_destination(const struct routed_request *request);

/* What has become of a request on its instance. */
enum instance_news {
    INSTANCE_CONNECTED,
    INSTANCE_REFUSED,     /* nothing listens on the port */
    INSTANCE_UNREACHABLE, /* no connection, for another cause */
    INSTANCE_NOT_TRIED,   /* no connection, for a cause on this side */
    INSTANCE_ANSWERED,
    INSTANCE_LONG_ANSWER, /* the answer has turned out to be long-lived */
    INSTANCE_HUNG_UP,     /* before any answer */
    INSTANCE_DROPPED,     /* it has closed the connection without warning, before or after its answer */
};

/* Does nothing unless the request is granted. */
void pool_route_note(struct routed_request *request, enum instance_news news);

/* The rest is for the router. */
struct pool_route *pool_route_new(const struct routing_context *routing, const struct pool *pool);
/* Refuses its held requests, and revokes the others. */
void pool_route_free(struct pool_route *route);
/* A later version of the Pool, which decodes and has keys if the first had. */
void pool_route_update(struct pool_route *route, const struct pool *pool);
/* A Pod that is or was labelled for the pool. `after` is NULL if it no longer is. */
void pool_route_observe_pod(struct pool_route *route, const char *uid, const struct pod *after);
void pool_route_observe_resource(struct pool_route *route, const struct resource *before, const struct resource *after);
void pool_route_note_idle_drop(struct pool_route *route, const char *pod_uid);
/* From now on, the activity of keys without a request is recorded without delay. */
void pool_route_flush(struct pool_route *route);
/* Keys that have requests, or activity to record. */
size_t pool_route_key_count(const struct pool_route *route);

/* Arrays that grow into a GatewayReport. They borrow their texts until the loop runs. */
struct report_lists {
    struct buffer pools;             /* of struct report_pool, whose `instances` are the caller's to free */
    struct buffer bindings;          /* of struct report_binding */
    struct buffer draining, failing; /* of UIDs */
};

/* Call it once for each write of the report. `delivered` tells whether the last one went through. */
void pool_route_report(struct pool_route *route, bool delivered, struct report_lists *lists);
