#include "gateway/routing/key_routes.h"

#include "api/binding.h"
#include "base/text.h"
#include "gateway/routing/early_claims.h"
#include "gateway/routing/key_record.h"

/* Keeps a key that only passive requests use from being looked up for each of them. */
#define LINGER SECOND
/* The clocks are read at different moments, which is no reason to move a timer. */
#define TIMER_SLACK 10
/* After a 504 the key keeps its place for this long, for the client's next try. */
#define RETRY_GRACE (10 * SECOND)
/* While clients leave their new keys at once, a key is created only after its client has stayed for a moment. */
#define WARY_FOR SECOND
#define CREATE_DELAY_WHEN_WARY 100
/* A cache that has been silent for longer may be stuck. A renewal finds that out, or else comes back as an event. */
#define BATCH_WITHIN_SILENCE (90 * SECOND)

struct key_routes {
    const struct pool_context *context;
    struct process *process;
    struct endpoints *endpoints;
    const struct request_set *requests;
    struct key_records *records;
    struct early_claims *early_claims;
    struct map by_key;
    struct map hosts;    /* by the Pod's UID */
    instant deserted_at; /* monotonic; when a new key last lost its last waiting request */
    bool flushing;
};

/* The keys that are bound to one Pod. The cache may not hold that Pod yet. */
struct key_host {
    struct map_node node;
    struct list keys;
    struct list line; /* those whose held requests lack only room there */
    char uid[];
};

struct key_route {
    struct map_node node;
    struct list_node in_host, in_line;
    struct key_routes *routes;
    struct key_record *record;
    struct key_host *host;     /* while the key is bound */
    struct endpoint *endpoint; /* while the Pod is known too */
    int64_t epoch;
    struct heap held;
    struct list granted;
    int open;               /* granted requests that are not passive */
    int long_lived;         /* those of them that are long-lived */
    instant active_at;      /* since 1970 */
    instant wanted_until;   /* likewise */
    uint64_t looked_up_for; /* the last request that arrived before the key's absence was to be confirmed */
    struct timer timer;
    char key[];
};

static struct key_view view_of(const struct key_route *route, bool arriving)
{
    const struct routing_context *routing = route->routes->context->routing;
    instant now = clock_wall(route->routes->process);
    bool waiting = arriving || route->held.count;
    return (struct key_view){
        .key = route->key,
        .pool = route->routes->context->pool,
        .resource = key_record_resource(route->record),
        .pod = route->endpoint ? endpoint_state(route->endpoint)->pod : NULL,
        .now = now,
        .active_at = waiting || route->open ? now : route->active_at,
        .waiting = waiting,
        .flushing = route->routes->flushing && !waiting && !route->open,
        .provisional = !waiting && key_record_is_provisional(route->record),
        .wanted_until = route->wanted_until,
        .batched = key_record_batched(route->record),
        .batching = batcher_works(routing->batcher) && informer_silence(routing->resources) < BATCH_WITHIN_SILENCE,
        .spread = (uint8_t)(route->node.hash >> 56), /* each process has its own seed */
    };
}

static bool is_leaving(const struct key_route *route)
{
    return route->endpoint && endpoint_state(route->endpoint)->leaving;
}

static void grant(struct key_route *route, struct routed_request *request)
{
    route->open += !routed_request_state(request)->passive;
    routed_request_grant(request, &route->granted, route, route->endpoint, route->epoch);
}

/* Grants its first held request, or leaves the line. */
static void serve_next(struct key_route *route)
{
    /* It may have waited for room until its key came close to expiring. */
    struct refusal refusal;
    struct key_view view = view_of(route, false);
    bool forward = key_decide(&view, &refusal).verdict == KEY_FORWARD;
    if (forward)
        grant(route, request_queue_first(&route->held));
    else
        timer_start(&route->timer, 0);
    if (!forward || !route->held.count)
        list_remove(&route->in_line);
}

static uint64_t first_held_number(const struct key_route *route)
{
    return routed_request_state(request_queue_first(&route->held))->number;
}

static void serve_host(struct key_host *host)
{
    for (struct key_route *first;
         (first = list_first(&host->line, struct key_route, in_line)) && endpoint_has_room(first->endpoint);) {
        list_for_each(route, &host->line, struct key_route, in_line) {
            if (first_held_number(route) < first_held_number(first))
                first = route;
        }
        serve_next(first);
    }
}

/* On an instance that is leaving, long-lived requests end after the key's last plain request. */
static void dismiss_long_lived(struct key_route *route)
{
    if (!is_leaving(route) || route->open > route->long_lived)
        return;
    routed_request_for_each(request, &route->granted) {
        if (routed_request_state(request)->long_lived)
            routed_request_dismiss(request);
    }
}

void key_route_note_long_lived(struct key_route *route, const struct routed_request *request)
{
    route->long_lived += !routed_request_state(request)->passive;
    dismiss_long_lived(route);
}

static void note_unserved(struct key_route *route, const struct routed_state *request)
{
    struct key_routes *routes = route->routes;
    const struct resource *resource = key_record_resource(route->record);
    if (clock_monotonic(routes->process) >= request->hold_until)
        route->wanted_until = clock_wall(routes->process) + RETRY_GRACE;
    else if (!resource || (key_record_is_provisional(route->record) && !resource->status.epoch))
        routes->deserted_at = clock_cached(routes->process);
    if (route->held.count)
        return;
    list_remove(&route->in_line);
    timer_start_by(&route->timer, 0);
}

/* Serves nobody in its place. */
static void take_back(struct key_route *route, struct routed_request *request)
{
    const struct routed_state *state = routed_request_state(request);
    bool granted = state->phase == ROUTED_GRANTED;
    routed_request_release(request);
    if (!granted)
        note_unserved(route, state);
    if (!state->passive) {
        route->open -= granted;
        route->long_lived -= state->long_lived;
        route->active_at = clock_wall(route->routes->process);
    }
    if (granted && !state->passive && !route->open && is_leaving(route))
        reporter_note(route->routes->context->routing->reporter, REPORT_SOON);
    if (granted && !state->long_lived)
        dismiss_long_lived(route);
    if (!timer_active(&route->timer))
        timer_start(&route->timer, state->passive ? LINGER : 0);
}

void key_route_release(struct key_route *route, struct routed_request *request)
{
    take_back(route, request);
    if (route->host)
        serve_host(route->host);
}

static void refuse_held(struct key_route *route, const struct refusal *refusal, uint64_t up_to)
{
    while (route->held.count && first_held_number(route) <= up_to) {
        struct routed_request *first = request_queue_first(&route->held);
        take_back(route, first);
        routed_request_refuse(first, refusal);
    }
}

static void revoke_granted(struct key_route *route, bool instance_gone)
{
    list_remove(&route->in_line);
    route->endpoint = NULL;
    routed_request_for_each(request, &route->granted) {
        take_back(route, request);
        routed_request_revoke(request, instance_gone);
    }
}

static struct key_host *find_host(const struct key_routes *routes, const char *uid)
{
    return map_get(&routes->hosts, uid, struct key_host, node);
}

/* Takes NULL. */
static void move_to_host(struct key_route *route, const char *uid)
{
    struct key_routes *routes = route->routes;
    struct key_host *old = route->host;
    if (old && text_equal(old->uid, uid))
        return;
    list_remove(&route->in_host);
    if (old && !old->keys.length) {
        map_remove(&routes->hosts, &old->node);
        free(old);
    }
    route->host = uid ? find_host(routes, uid) : NULL;
    if (uid && !route->host) {
        size_t size = strlen(uid) + 1;
        route->host = memory_zeroed(sizeof *route->host + size);
        map_insert(&routes->hosts, &route->host->node, memcpy(route->host->uid, uid, size));
    }
    if (uid)
        list_append(&route->host->keys, &route->in_host);
}

struct key_place {
    const char *uid;           /* of its Pod; NULL if the key is not bound */
    struct endpoint *endpoint; /* if that Pod is known */
    int64_t epoch;
};

static struct key_place place_of(const struct key_route *route, const struct resource *resource)
{
    const struct key_routes *routes = route->routes;
    bool is_ready = resource && resource->status.phase == RESOURCE_READY;
    const char *uid = is_ready ? resource->status.instance_uid : early_claims_find(routes->early_claims, route->key);
    struct endpoint *endpoint = uid ? endpoints_find(routes->endpoints, uid) : NULL;
    if (is_ready)
        return (struct key_place){uid, endpoint, resource->status.epoch};
    const struct claim *claim = endpoint ? binding_early_claim(resource, endpoint_state(endpoint)->pod) : NULL;
    return claim ? (struct key_place){uid, endpoint, claim->epoch} : (struct key_place){0};
}

/* Follows the key to its instance, and revokes the requests of a binding that has ended. */
static void follow_binding(struct key_route *route)
{
    const struct resource *resource = key_record_resource(route->record);
    struct key_place place = place_of(route, resource);
    if (place.endpoint && place.endpoint == route->endpoint && place.epoch == route->epoch)
        return;
    if (route->endpoint) {
        /* A key skips Closing only when its instance has gone, which the cache of Pods may show later. */
        revoke_granted(route,
                       !endpoint_exists(route->endpoint) || (resource && resource->status.phase == RESOURCE_PENDING));
        serve_host(route->host);
    }
    move_to_host(route, place.uid);
    route->endpoint = place.endpoint;
    route->epoch = place.endpoint ? place.epoch : 0;
}

/* Starts the step's call to the API server, or sets the timer for it. */
static void act(struct key_route *route, const struct key_step *step, instant now)
{
    key_record_reconsider(route->record, step, now, route->held.count > 0);
    if (step->urgent_at > now && step->urgent_at != NEVER)
        timer_start_by(&route->timer, step->urgent_at - now);
    if (step->action == KEY_BATCH)
        timer_start_by(&route->timer, step->decide_again_at - now);
    duration backoff = key_record_backoff(route->record);
    if (step->action != KEY_REST && backoff) {
        timer_start_by(&route->timer, backoff);
    } else if (step->action != KEY_REST && !key_record_is_busy(route->record)) {
        struct refusal refusal;
        route->looked_up_for = request_set_last_number(route->routes->requests);
        if (!key_record_act(route->record, step, now, &refusal))
            refuse_held(route, &refusal, UINT64_MAX);
    } else if (step->decide_again_at != NEVER) {
        timer_start_by(&route->timer, step->decide_again_at - now);
    }
}

/* Returns whether it has anything left to do. */
static bool advance(struct key_route *route)
{
    follow_binding(route);
    dismiss_long_lived(route);
    struct refusal refusal;
    struct key_view view = view_of(route, false);
    struct key_step step = key_decide(&view, &refusal);
    list_remove(&route->in_line);
    if (step.verdict == KEY_REFUSE) {
        refuse_held(route, &refusal, UINT64_MAX);
    } else if (step.verdict == KEY_FORWARD && route->held.count) {
        list_append(&route->host->line, &route->in_line);
        serve_host(route->host);
    }
    act(route, &step, view.now);
    /* Without what it knows of its batch, the key's next request would wait for a renewal. */
    bool remembers = !view.flushing && view.now < view.batched.expires_at;
    if (remembers)
        timer_start_by(&route->timer, view.batched.expires_at - view.now);
    return remembers || step.action != KEY_REST || step.decide_again_at != NEVER || key_record_is_busy(route->record) ||
           route->held.count || route->granted.length;
}

/* Decides afresh. It never frees the route: only its timer does. */
static void review(void *context)
{
    struct key_route *route = context;
    if (!advance(route))
        timer_start_by(&route->timer, 0);
}

static void key_route_free(struct key_route *route)
{
    list_remove(&route->in_line);
    move_to_host(route, NULL);
    timer_stop(&route->timer);
    key_record_free(route->record);
    map_remove(&route->routes->by_key, &route->node);
    free(route);
}

static void on_timer(struct timer *timer)
{
    struct key_route *route = container_of(timer, struct key_route, timer);
    if (!advance(route))
        key_route_free(route);
}

static void on_write_failed(void *owner, const struct refusal *refusal)
{
    struct key_route *route = owner;
    review(route);
    if (!route->in_line.list)
        refuse_held(route, refusal, UINT64_MAX);
    /* Activity that is older than the idle timeout would keep nothing awake. */
    const struct resource *resource = key_record_resource(route->record);
    if (resource && clock_wall(route->routes->process) - route->active_at >
                        resource_idle_timeout(resource, route->routes->context->pool))
        route->active_at = 0;
}

static void on_not_found(void *owner, const struct refusal *refusal)
{
    struct key_route *route = owner;
    refuse_held(route, refusal, route->looked_up_for);
    review(route);
}

static int count_served_early(void *owner)
{
    return early_claims_count_open(((struct key_route *)owner)->routes->early_claims);
}

static struct key_route *key_route_new(struct key_routes *routes, const char *key)
{
    size_t size = strlen(key) + 1;
    struct key_route *route = memory_zeroed(sizeof *route + size);
    route->routes = routes;
    request_queue_init(&route->held);
    timer_init(&route->timer, routes->process, on_timer);
    map_insert(&routes->by_key, &route->node, memcpy(route->key, key, size));
    instant now = clock_cached(routes->process);
    bool wary = routes->context->pool->keys.create_on_request && now - routes->deserted_at < WARY_FOR;
    route->record = key_record_new(routes->records, route->key, route, wary ? now + CREATE_DELAY_WHEN_WARY : 0);
    follow_binding(route);
    return route;
}

/* Makes sure that the timer comes in time for the activity that a granted request leaves to record. */
static void plan_record(struct key_route *route, const struct key_step *step, instant now)
{
    if (key_record_is_busy(route->record))
        return;
    duration delay = step->action == KEY_REST ? step->decide_again_at - now : 0;
    if (!timer_active(&route->timer) || route->timer.due > clock_cached(route->routes->process) + delay + TIMER_SLACK)
        timer_start_by(&route->timer, delay);
}

static bool can_go_at_once(const struct key_route *route, bool passive, const struct key_view *view,
                           enum key_verdict verdict)
{
    if (!route->endpoint)
        return false;
    if (passive)
        return key_is_awake(view) && endpoint_is_reachable(route->endpoint);
    return verdict == KEY_FORWARD && !route->held.count && !route->host->line.length &&
           endpoint_has_room(route->endpoint);
}

void key_routes_submit(struct key_routes *routes, struct routed_request *request)
{
    const struct routed_state *state = routed_request_state(request);
    struct key_route *route = map_get(&routes->by_key, state->key, struct key_route, node);
    if (!route)
        route = key_route_new(routes, state->key);
    struct refusal refusal;
    struct key_view view = view_of(route, !state->passive);
    struct key_step step = key_decide(&view, &refusal);
    if (can_go_at_once(route, state->passive, &view, step.verdict)) {
        grant(route, request);
        if (!state->passive)
            plan_record(route, &step, view.now);
        return;
    }
    if (!state->passive && step.verdict == KEY_REFUSE)
        routed_request_refuse(request, &refusal);
    else
        routed_request_hold(request, &route->held, route);
    review(route);
}

void key_routes_observe(struct key_routes *routes, const struct resource *before, const struct resource *after)
{
    struct key_route *route = key_records_observe(routes->records, before, after);
    if (after)
        early_claims_observe_resource(routes->early_claims, after);
    if (route)
        review(route);
}

static void on_early_claim(void *context, const char *key)
{
    struct key_route *route = map_get(&((struct key_routes *)context)->by_key, key, struct key_route, node);
    if (route)
        review(route);
}

void key_routes_observe_pod(struct key_routes *routes, const struct pod *before, const struct pod *after)
{
    early_claims_observe_pod(routes->early_claims, before, after);
}

void key_routes_review_all(struct key_routes *routes, bool flush)
{
    routes->flushing |= flush;
    map_for_each(route, &routes->by_key, struct key_route, node)
        review(route);
}

void key_routes_review_endpoint(struct key_routes *routes, const struct endpoint *endpoint)
{
    struct key_host *host = find_host(routes, endpoint_state(endpoint)->uid);
    if (!host)
        return;
    list_for_each(route, &host->keys, struct key_route, in_host)
        review(route);
}

void key_routes_serve(struct key_routes *routes, const struct endpoint *endpoint)
{
    struct key_host *host = find_host(routes, endpoint_state(endpoint)->uid);
    if (host)
        serve_host(host);
}

void key_routes_note_unreachable(struct key_routes *routes, struct endpoint *endpoint)
{
    struct key_host *host = find_host(routes, endpoint_state(endpoint)->uid);
    if (!host)
        return;
    int count = 0;
    list_for_each(route, &host->line, struct key_route, in_line) {
        if (count++ == HEALTH_SEVERAL)
            break;
        endpoint_note_failure(endpoint, route->key, NULL);
    }
}

void key_routes_list_bindings(const struct key_routes *routes, const struct endpoint *endpoint, struct buffer *bindings)
{
    char *uid = endpoint_state(endpoint)->uid;
    struct key_host *host = find_host(routes, uid);
    if (!host)
        return;
    list_for_each(route, &host->keys, struct key_route, in_host) {
        if (route->open)
            buffer_append(bindings, &(struct report_binding){uid, route->epoch}, sizeof(struct report_binding));
    }
}

const struct resource *key_route_resource(const struct key_route *route)
{
    return key_record_resource(route->record);
}

const char *key_route_describe_wait(const struct key_route *route)
{
    if (is_leaving(route))
        return "the key's instance is leaving, and the key has not moved yet";
    return route->in_line.list ? endpoint_describe_wait(route->endpoint) : NULL;
}

bool key_route_awaits_api(const struct key_route *route)
{
    return key_record_awaits_api(route->record);
}

struct key_routes *key_routes_new(const struct pool_context *context, struct endpoints *endpoints,
                                  const struct request_set *requests)
{
    static const struct key_record_listener listener = {review, on_write_failed, on_not_found, count_served_early};
    struct key_routes *routes = memory_new(struct key_routes);
    *routes = (struct key_routes){context, context->process, endpoints, requests, key_records_new(context, &listener)};
    routes->early_claims = early_claims_new(context, on_early_claim, routes);
    map_init(&routes->by_key, &context->process->hash_seed);
    map_init(&routes->hosts, &context->process->hash_seed);
    return routes;
}

void key_routes_free(struct key_routes *routes, const struct refusal *refusal)
{
    if (!routes)
        return;
    map_for_each(route, &routes->by_key, struct key_route, node) {
        refuse_held(route, refusal, UINT64_MAX);
        revoke_granted(route, false);
        key_route_free(route);
    }
    early_claims_free(routes->early_claims);
    key_records_free(routes->records);
    free(routes);
}

size_t key_routes_count(const struct key_routes *routes)
{
    return routes->by_key.count;
}
