#include "gateway/routing/request.h"

#include "gateway/routing/endpoints.h"
#include "gateway/routing/pool_load.h"

struct request_set {
    struct pool_route *pool;
    const struct pool_context *context;
    struct pool_load *load;
    struct list requests;
    uint64_t last_number;
};

struct routed_request {
    struct routed_state state;
    struct request_set *set; /* NULL once the pool has gone */
    void (*changed)(void *context);
    void *context;
    struct list_node in_set, in_granted;
    struct heap_node in_queue;
    struct heap *queue;
    struct refusal *refusal;
    double since; /* in seconds: when it was first held, or last granted */
    bool was_held;
    char key[];
};

struct request_set *request_set_new(struct pool_route *pool, const struct pool_context *context, struct pool_load *load)
{
    struct request_set *set = memory_new(struct request_set);
    *set = (struct request_set){pool, context, load};
    return set;
}

void request_set_free(struct request_set *set)
{
    list_for_each(request, &set->requests, struct routed_request, in_set) {
        list_remove(&request->in_set);
        request->set = NULL;
        request->state.pool = NULL;
    }
    free(set);
}

size_t request_set_count(const struct request_set *set)
{
    return set->requests.length;
}

uint64_t request_set_last_number(const struct request_set *set)
{
    return set->last_number;
}

struct routed_request *routed_request_new(struct request_set *set, const char *key, bool passive,
                                          struct fingerprint fingerprint)
{
    size_t key_size = key ? strlen(key) + 1 : 0;
    struct routed_request *request = memory_resize(NULL, sizeof *request + key_size);
    *request = (struct routed_request){.set = set};
    request->state = (struct routed_state){
        .key = key ? memcpy(request->key, key, key_size) : NULL,
        .fingerprint = fingerprint,
        .number = ++set->last_number,
        .hold_until = clock_cached(set->context->process) + set->context->pool->gateway.hold_timeout,
        .passive = passive,
        .pool = set->pool,
    };
    list_append(&set->requests, &request->in_set);
    return request;
}

void routed_request_free(struct routed_request *request)
{
    list_remove(&request->in_set);
    free(request->refusal);
    free(request);
}

const struct routed_state *routed_request_state(const struct routed_request *request)
{
    return &request->state;
}

void routed_request_set_owner(struct routed_request *request, void (*changed)(void *context), void *context)
{
    request->changed = changed;
    request->context = context;
}

void routed_request_set_port(struct routed_request *request, int other_port)
{
    request->state.other_port = other_port;
}

double routed_request_seconds(const struct routed_request *request)
{
    return clock_seconds(request->set->context->process) - request->since;
}

static bool came_first(const struct heap_node *a, const struct heap_node *b)
{
    return container_of(a, struct routed_request, in_queue)->state.number <
           container_of(b, struct routed_request, in_queue)->state.number;
}

void request_queue_init(struct heap *queue)
{
    *queue = (struct heap){.before = came_first};
}

struct routed_request *request_queue_first(const struct heap *queue)
{
    return heap_first(queue, struct routed_request, in_queue);
}

struct routed_request *request_list_next(const struct list *list, const struct routed_request *request)
{
    return list_entry(request ? request->in_granted.next : list->first, struct routed_request, in_granted);
}

static void announce(struct routed_request *request, enum routed_phase phase)
{
    request->state.phase = phase;
    if (request->changed)
        request->changed(request->context);
}

void routed_request_release(struct routed_request *request)
{
    struct routed_state *state = &request->state;
    if (request->queue) {
        heap_remove(request->queue, &request->in_queue);
        request->queue = NULL;
        pool_load_add_held(request->set->load, -1);
    } else if (state->endpoint) {
        list_remove(&request->in_granted);
        if (!state->passive)
            pool_load_add_in_flight(request->set->load, -1);
        if (state->long_lived)
            endpoint_add_long_lived(state->endpoint, -1);
        endpoint_leave(state->endpoint, state->number, state->passive);
    }
    state->phase = ROUTED_NOWHERE;
    state->endpoint = NULL;
    state->key_route = NULL;
}

void routed_request_refuse(struct routed_request *request, const struct refusal *refusal)
{
    routed_request_release(request);
    request->state.refusal = request->refusal = memory_resize(request->refusal, sizeof *refusal);
    *request->refusal = *refusal;
    announce(request, ROUTED_REFUSED);
}

void routed_request_revoke(struct routed_request *request, bool instance_gone)
{
    routed_request_release(request);
    request->state.instance_gone = instance_gone;
    announce(request, ROUTED_REVOKED);
}

bool routed_request_hold(struct routed_request *request, struct heap *queue, struct key_route *key_route)
{
    struct request_set *set = request->set;
    int held = pool_load_held(set->load);
    if (request->state.passive || (!request->was_held && held >= set->context->pool->gateway.max_held)) {
        struct refusal refusal;
        if (request->state.passive)
            refusal_set(&refusal, REFUSAL_ASLEEP, "nothing is awake to answer, and a passive path wakes nothing");
        else
            refusal_set(&refusal, REFUSAL_TOO_MANY_HELD, "%d requests already wait for this pool", held);
        routed_request_refuse(request, &refusal);
        return false;
    }
    if (!request->was_held)
        request->since = clock_seconds(set->context->process);
    request->was_held = true;
    request->state.phase = ROUTED_HELD;
    request->state.key_route = key_route;
    request->queue = queue;
    heap_put(queue, &request->in_queue);
    pool_load_add_held(set->load, 1);
    return true;
}

void routed_request_grant(struct routed_request *request, struct list *list, struct key_route *key_route,
                          struct endpoint *endpoint, int64_t epoch)
{
    struct routed_state *state = &request->state;
    struct pool_load *load = request->set->load;
    double now = clock_seconds(request->set->context->process);
    if (request->queue && !state->was_granted)
        pool_metrics_observe_hold(pool_load_metrics(load), now - request->since);
    routed_request_release(request);
    request->since = now;
    state->was_granted = true;
    state->key_route = key_route;
    state->endpoint = endpoint;
    state->epoch = epoch;
    list_append(list, &request->in_granted);
    if (!state->passive)
        pool_load_add_in_flight(load, 1);
    endpoint_enter(endpoint, state->number, state->passive);
    announce(request, ROUTED_GRANTED);
}

void routed_request_mark_long_lived(struct routed_request *request)
{
    request->state.long_lived = true;
    endpoint_add_long_lived(request->state.endpoint, 1);
}

void routed_request_dismiss(struct routed_request *request)
{
    if (request->state.dismissed)
        return;
    request->state.dismissed = true;
    announce(request, ROUTED_GRANTED);
}

void routed_request_avoid_endpoint(struct routed_request *request)
{
    request->state.avoid = endpoint_state(request->state.endpoint)->serial;
}
