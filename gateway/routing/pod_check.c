#include "gateway/routing/pod_check.h"

#include "base/text.h"
#include "informer/freshness.h"

struct pod_check {
    const struct pool_context *context;
    const struct pod *pod; /* some version of it */
    void (*moved)(void *owner);
    void *owner;
    struct kube_call *call;
    struct freshness_wait *catch_up;
};

bool pod_has_moved(const struct pod *before, const struct pod *after, const struct pool *pool)
{
    return !text_equal(before->ip, after->ip) || before->stopped != after->stopped || app_differs(before, after, pool);
}

struct pod_check *pod_check_new(const struct pool_context *context, const struct pod *pod, void (*moved)(void *owner),
                                void *owner)
{
    struct pod_check *check = memory_new(struct pod_check);
    *check = (struct pod_check){context, object_retain(pod), moved, owner};
    return check;
}

void pod_check_free(struct pod_check *check)
{
    if (!check)
        return;
    kube_call_cancel(check->call);
    freshness_cancel(check->catch_up);
    object_release(check->pod);
    free(check);
}

static void on_caught_up(void *context, const char *failure)
{
    struct pod_check *check = context;
    check->catch_up = NULL;
    if (failure)
        routing_warn(check->context->routing, "the cache of Pods is late", failure);
}

static bool shows_move(const struct pod_check *check, const struct pod *cached, const struct kube_response *response)
{
    if (response->outcome == KUBE_NOT_FOUND)
        return true;
    AUTO_JSON cJSON *json = response->outcome == KUBE_OK ? json_parse(response->body) : NULL;
    const struct pod *pod = json ? (const struct pod *)object_decode(&pod_type, json) : NULL;
    if (!pod) {
        routing_warn(check->context->routing, "cannot confirm a pod that refuses connections", response->message);
        return false;
    }
    bool moved = version_compare(pod->object.version, cached->object.version) > 0 &&
                 (!text_equal(pod->object.uid, cached->object.uid) || pod_has_moved(cached, pod, check->context->pool));
    object_release(pod);
    return moved;
}

static void on_answer(void *context, const struct kube_response *response)
{
    struct pod_check *check = context;
    struct informer *pods = check->context->routing->pods;
    const struct pod *cached = informer_get(pods, check->pod->object.key);
    check->call = NULL;
    if (!cached || !shows_move(check, cached, response))
        return;
    /* Waiting for the cache is what makes a stalled watch catch up. */
    if (!check->catch_up)
        check->catch_up = freshness_wait_change(pods, &cached->object, FRESHNESS_DEADLINE, on_caught_up, check);
    check->moved(check->owner);
}

void pod_check_ask(struct pod_check *check)
{
    if (check->call)
        return;
    const struct kube_request request = {
        .verb = KUBE_GET,
        .type = &pod_type,
        .namespace = check->pod->object.namespace,
        .name = check->pod->object.name,
        .pool = check->context->pool->object.name,
    };
    check->call = kube_send(check->context->routing->client, &request, on_answer, check);
}
