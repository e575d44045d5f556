#include "gateway/routing/balancer.h"

struct balancer {
    const struct pool_context *context;
    struct endpoints *endpoints;
    struct heap held;
    struct list granted;
};

struct balancer *balancer_new(const struct pool_context *context, struct endpoints *endpoints)
{
    struct balancer *balancer = memory_new(struct balancer);
    *balancer = (struct balancer){context, endpoints};
    request_queue_init(&balancer->held);
    return balancer;
}

void balancer_free(struct balancer *balancer, const struct refusal *refusal)
{
    if (!balancer)
        return;
    while (balancer->held.count)
        routed_request_refuse(request_queue_first(&balancer->held), refusal);
    routed_request_for_each(request, &balancer->granted)
        routed_request_revoke(request, false);
    free(balancer);
}

static bool try_to_grant(struct balancer *balancer, struct routed_request *request)
{
    const struct routed_state *state = routed_request_state(request);
    struct endpoint *endpoint = endpoints_choose(balancer->endpoints, state->passive, state->avoid);
    if (endpoint)
        routed_request_grant(request, &balancer->granted, NULL, endpoint, 0);
    return endpoint;
}

void balancer_submit(struct balancer *balancer, struct routed_request *request)
{
    if ((routed_request_state(request)->passive || !balancer->held.count) && try_to_grant(balancer, request))
        return;
    /* The pool may be asleep, and only the report wakes it. */
    if (routed_request_hold(request, &balancer->held, NULL) && balancer->held.count == 1)
        reporter_note(balancer->context->routing->reporter, REPORT_AT_ONCE);
}

void balancer_serve(struct balancer *balancer)
{
    while (balancer->held.count && try_to_grant(balancer, request_queue_first(&balancer->held)))
        continue;
}

void balancer_vacate(struct balancer *balancer, const struct endpoint *endpoint)
{
    routed_request_for_each(request, &balancer->granted) {
        if (routed_request_state(request)->endpoint == endpoint)
            routed_request_revoke(request, true);
    }
}
