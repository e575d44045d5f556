#include "gateway/routing/pool_route.h"

#include "gateway/routing/balancer.h"
#include "gateway/routing/key_routes.h"
#include "gateway/routing/pool_load.h"

struct pool_route {
    struct pool_context context;
    struct pool_load *load;
    struct endpoints *endpoints;
    struct request_set *requests;
    /* Exactly one of these two. */
    struct balancer *balancer;
    struct key_routes *keys;
};

/* Grants held requests that the endpoint has room for. */
static void serve(void *context, struct endpoint *endpoint)
{
    struct pool_route *route = context;
    if (route->keys)
        key_routes_serve(route->keys, endpoint);
    else
        balancer_serve(route->balancer);
}

static void fail_waiting_keys(void *context, struct endpoint *endpoint)
{
    struct pool_route *route = context;
    if (route->keys)
        key_routes_note_unreachable(route->keys, endpoint);
}

static void put_pod(struct pool_route *route, const struct pod *pod)
{
    bool concerns_keys;
    const struct endpoint *known = endpoints_find(route->endpoints, pod->object.uid);
    const struct pod *before = known ? object_retain(endpoint_state(known)->pod) : NULL;
    struct endpoint *endpoint = endpoints_put(route->endpoints, pod, &concerns_keys);
    if (route->keys)
        key_routes_observe_pod(route->keys, before, pod);
    object_release(before);
    if (route->keys && concerns_keys)
        key_routes_review_endpoint(route->keys, endpoint);
    serve(route, endpoint);
}

void pool_route_observe_pod(struct pool_route *route, const char *uid, const struct pod *after)
{
    if (after && pod_is_instance_of(after, route->context.pool)) {
        put_pod(route, after);
        return;
    }
    struct endpoint *endpoint = endpoints_find(route->endpoints, uid);
    if (!endpoint)
        return;
    endpoint_remove(endpoint);
    if (route->keys) {
        key_routes_observe_pod(route->keys, endpoint_state(endpoint)->pod, NULL);
        key_routes_review_endpoint(route->keys, endpoint);
    } else {
        balancer_vacate(route->balancer, endpoint);
    }
    endpoint_free(endpoint);
}

static void visit_pod(void *route, const void *pod)
{
    pool_route_observe_pod(route, ((const struct object *)pod)->uid, pod);
}

struct pool_route *pool_route_new(const struct routing_context *routing, const struct pool *pool)
{
    struct pool_route *route = memory_new(struct pool_route);
    route->context = (struct pool_context){routing, routing->process, object_retain(pool)};
    route->load = pool_load_new(&route->context);
    route->endpoints = endpoints_new(&route->context, (struct endpoints_listener){serve, fail_waiting_keys, route});
    route->requests = request_set_new(route, &route->context, route->load);
    if (pool->keys.present)
        route->keys = key_routes_new(&route->context, route->endpoints, route->requests);
    else
        route->balancer = balancer_new(&route->context, route->endpoints);
    informer_index_each(routing->pods_by_pool, pool->object.key, visit_pod, route);
    return route;
}

void pool_route_free(struct pool_route *route)
{
    struct refusal refusal;
    refusal_set(&refusal, REFUSAL_NO_SUCH_POOL, "the pool %s has been deleted, or its gateway changed",
                route->context.pool->object.key);
    key_routes_free(route->keys, &refusal);
    balancer_free(route->balancer, &refusal);
    request_set_free(route->requests);
    endpoints_free(route->endpoints);
    pool_load_free(route->load);
    object_release(route->context.pool);
    free(route);
}

void pool_route_update(struct pool_route *route, const struct pool *pool)
{
    bool respecified = pool->object.generation != route->context.pool->object.generation;
    object_retain(pool);
    object_release(route->context.pool);
    route->context.pool = pool;
    if (!respecified)
        return;
    for (struct endpoint *endpoint = NULL; (endpoint = endpoints_next(route->endpoints, endpoint));)
        put_pod(route, endpoint_state(endpoint)->pod);
    if (route->keys)
        key_routes_review_all(route->keys, false);
}

void pool_route_observe_resource(struct pool_route *route, const struct resource *before, const struct resource *after)
{
    if (route->keys)
        key_routes_observe(route->keys, before, after);
}

void pool_route_note_idle_drop(struct pool_route *route, const char *pod_uid)
{
    struct endpoint *endpoint = endpoints_find(route->endpoints, pod_uid);
    if (endpoint)
        endpoint_note_drop(endpoint);
}

void pool_route_flush(struct pool_route *route)
{
    if (route->keys)
        key_routes_review_all(route->keys, true);
}

size_t pool_route_key_count(const struct pool_route *route)
{
    return route->keys ? key_routes_count(route->keys) : 0;
}

const struct pool *pool_route_pool(const struct pool_route *route)
{
    return route->context.pool;
}

int pool_route_pending_keys(const struct pool_route *route)
{
    return (int)informer_index_count(route->context.routing->pending_keys_by_pool, route->context.pool->object.key);
}

void pool_route_count(struct pool_route *route, const struct request_outcome *outcome)
{
    pool_metrics_count(pool_load_metrics(route->load), outcome);
}

/* The last tenth of the connections is kept for the other pools. */
static bool crowds_others_out(const struct pool_route *route)
{
    const struct routing_context *routing = route->context.routing;
    return request_set_count(route->requests) > routing->max_requests - routing->max_requests / 10 &&
           informer_count(routing->pools) > 1;
}

static void submit(struct routed_request *request)
{
    const struct routed_state *state = routed_request_state(request);
    struct pool_route *route = state->pool;
    struct refusal refusal;
    if (!route) {
        refusal_set(&refusal, REFUSAL_NO_SUCH_POOL, "the pool has been deleted, or its gateway changed");
        routed_request_refuse(request, &refusal);
    } else if (!state->was_granted && crowds_others_out(route)) {
        refusal_set(&refusal, REFUSAL_TOO_MANY_REQUESTS, "this pool has all of its share of the gateway's connections");
        routed_request_refuse(request, &refusal);
    } else if (route->keys) {
        key_routes_submit(route->keys, request);
    } else {
        balancer_submit(route->balancer, request);
    }
}

/* Takes it out of its queue or off its instance, and serves others in its place. */
static void release(struct routed_request *request)
{
    const struct routed_state *state = routed_request_state(request);
    if (state->key_route) {
        key_route_release(state->key_route, request);
        return;
    }
    bool granted = state->phase == ROUTED_GRANTED;
    routed_request_release(request);
    if (granted)
        balancer_serve(state->pool->balancer);
}

struct routed_request *pool_route_open(struct pool_route *route, const char *key, bool passive,
                                       struct fingerprint fingerprint)
{
    struct routed_request *request = routed_request_new(route->requests, key, passive, fingerprint);
    submit(request);
    return request;
}

void pool_route_retry(struct routed_request *request)
{
    release(request);
    submit(request);
}

bool pool_route_retry_elsewhere(struct routed_request *request)
{
    const struct routed_state *state = routed_request_state(request);
    /* Only once, because it may be the request that brings instances down. */
    if (state->avoid || !endpoint_has_alternative(state->endpoint))
        return false;
    routed_request_avoid_endpoint(request);
    pool_route_retry(request);
    return true;
}

static void explain_expiry(const struct routed_state *state, struct refusal *refusal)
{
    const struct key_route *key = state->key_route;
    const struct resource *resource = key ? key_route_resource(key) : NULL;
    const struct condition *ready =
        resource && resource->status.ready.present ? &resource->status.ready : &state->pool->context.pool->status.ready;
    const char *why = state->phase == ROUTED_GRANTED ? "the instance does not accept connections in time"
                      : key                          ? key_route_describe_wait(key)
                                                     : endpoints_describe_wait(state->pool->endpoints);
    const char *limit = "holdTimeout passed";
    if (!why && key && key_route_awaits_api(key))
        refusal_set(refusal, REFUSAL_API_UNAVAILABLE, "%s: the Kubernetes API does not answer", limit);
    else if (!why && ready->present && !ready->holds)
        refusal_set(refusal, REFUSAL_HOLD_TIMEOUT, "%s: %s: %s", limit, ready->reason, ready->message);
    else
        refusal_set(refusal, REFUSAL_HOLD_TIMEOUT, "%s: %s", limit, why ? why : "no instance became ready");
}

void pool_route_expire(struct routed_request *request)
{
    struct refusal refusal;
    explain_expiry(routed_request_state(request), &refusal);
    release(request);
    routed_request_refuse(request, &refusal);
}

void pool_route_withdraw(struct routed_request *request)
{
    release(request);
    routed_request_free(request);
}

void pool_route_close(struct routed_request *request, const struct request_outcome *outcome)
{
    const struct routed_state *state = routed_request_state(request);
    if (state->phase == ROUTED_GRANTED && !state->passive)
        pool_load_note_finished(state->pool->load, routed_request_seconds(request), outcome->long_lived);
    if (state->pool)
        pool_route_count(state->pool, outcome);
    pool_route_withdraw(request);
}

struct destination pool_route_destination(const struct routed_request *request)
{
    const struct routed_state *state = routed_request_state(request);
    const struct endpoint_state *endpoint = endpoint_state(state->endpoint);
    return (struct destination){
        .pod = endpoint->pod,
        .endpoint_id = endpoint->id,
        .port = state->other_port ? state->other_port : endpoint->port,
        .http2 = endpoint->http2 && !state->other_port,
        .epoch = state->epoch,
        .leaving = endpoint->leaving,
        .open = state->other_port ? endpoint_admits_elsewhere(state->endpoint)
                                  : endpoint_admits(state->endpoint, state->number),
    };
}

static void note_no_connection(const struct routed_state *state, enum instance_news news)
{
    bool counts = news == INSTANCE_UNREACHABLE;
    if (news == INSTANCE_REFUSED) {
        instant constructed_at = state->key_route ? key_route_resource(state->key_route)->status.ready.changed_at : 0;
        counts = endpoint_note_refusal(state->endpoint, state->key, constructed_at);
    }
    if (counts) {
        endpoint_note_failure(state->endpoint, state->key, NULL);
        fail_waiting_keys(state->pool, state->endpoint);
    }
    endpoint_rest(state->endpoint);
}

void pool_route_note(struct routed_request *request, enum instance_news news)
{
    const struct routed_state *state = routed_request_state(request);
    if (state->phase != ROUTED_GRANTED)
        return;
    if (state->other_port && news != INSTANCE_LONG_ANSWER) {
        if (endpoint_end_trial(state->endpoint, state->number))
            serve(state->pool, state->endpoint);
        return;
    }
    switch (news) {
    case INSTANCE_CONNECTED:
        if (endpoint_note_connected(state->endpoint))
            serve(state->pool, state->endpoint);
        break;
    case INSTANCE_REFUSED:
    case INSTANCE_UNREACHABLE:
    case INSTANCE_NOT_TRIED:
        note_no_connection(state, news);
        break;
    case INSTANCE_ANSWERED:
        endpoint_note_answer(state->endpoint, &state->fingerprint);
        break;
    case INSTANCE_LONG_ANSWER:
        routed_request_mark_long_lived(request);
        if (state->key_route)
            key_route_note_long_lived(state->key_route, request);
        break;
    case INSTANCE_HUNG_UP:
        endpoint_note_failure(state->endpoint, state->key, &state->fingerprint);
        break;
    case INSTANCE_DROPPED:
        endpoint_note_drop(state->endpoint);
        break;
    }
}

static void report_instance_loads(const struct pool_route *route, struct report_pool *entry)
{
    entry->instances = memory_new_array(struct report_instance, endpoints_count(route->endpoints));
    for (const struct endpoint *endpoint = NULL; (endpoint = endpoints_next(route->endpoints, endpoint));) {
        const struct endpoint_state *state = endpoint_state(endpoint);
        if (state->load)
            entry->instances[entry->instance_count++] = (struct report_instance){state->uid, state->load};
    }
}

void pool_route_report(struct pool_route *route, bool delivered, struct report_lists *lists)
{
    struct report_pool entry;
    if (pool_load_report(route->load, delivered, &entry)) {
        if (route->keys && route->context.pool->scaling.max_instance_load && entry.in_flight)
            report_instance_loads(route, &entry);
        buffer_append(&lists->pools, &entry, sizeof entry);
    }
    for (const struct endpoint *endpoint = NULL; (endpoint = endpoints_next_troubled(route->endpoints, endpoint));) {
        const struct endpoint_state *state = endpoint_state(endpoint);
        if (endpoint_is_failing(endpoint))
            buffer_append(&lists->failing, &state->uid, sizeof state->uid);
        if (state->load && state->pod->ledger.state == INSTANCE_DRAINING)
            buffer_append(&lists->draining, &state->uid, sizeof state->uid);
        if (state->leaving && route->keys)
            key_routes_list_bindings(route->keys, endpoint, &lists->bindings);
    }
}
