/* Calls a key's handlers, and tells the fleet how `construct` has ended. */
#include "controller/resource/key_calls.h"

#include "base/text.h"

#define PAYLOAD_RETRY_DELAY (2 * SECOND)

struct key_calls {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct handler_client *handlers;
    struct fleet_listener listener;
    struct map by_key;
};

/* A key's call in flight, or what is left of its last. Most keys have none. */
struct key_call {
    struct map_node node;
    struct key_calls *calls;

    struct work *work;
    struct binding *binding; /* while there is `work` */
    struct kube_call *fetch; /* of a large payload, before the call */
    struct call *call;
    bool by_http, first_try, first_touch;

    int64_t epoch;
    enum answer constructed, idle_check; /* for `epoch` */
    char *construct_failure, *failed_on;
    char *payload_failure;
    instant payload_retry_at; /* wall */
    char key[];
};

static struct key_call *find_call(const struct key_calls *calls, const char *key)
{
    return map_get(&calls->by_key, key, struct key_call, node);
}

static void key_call_free(struct key_call *call)
{
    if (!call)
        return;
    call_abandon(call->call);
    kube_call_cancel(call->fetch);
    map_remove(&call->calls->by_key, &call->node);
    free(call->construct_failure);
    free(call->failed_on);
    free(call->payload_failure);
    free(call);
}

static struct key_call *prepare(struct key_calls *calls, struct binding *binding, struct work *work)
{
    struct key_call *call = find_call(calls, work_key(work));
    if (!call) {
        size_t size = strlen(work_key(work)) + 1;
        call = memory_zeroed(sizeof *call + size);
        call->calls = calls;
        map_insert(&calls->by_key, &call->node, memcpy(call->key, work_key(work), size));
    }
    call->work = work;
    call->binding = binding;
    call->epoch = binding_status(binding).claim.epoch;
    call->constructed = ANSWER_NONE;
    call->payload_retry_at = 0;
    return call;
}

static void begin(struct key_call *call, struct call_request request, call_callback *callback)
{
    request.pod = instance_pod(binding_instance(call->binding));
    request.facts.key = binding_status(call->binding).claim.key;
    request.facts.epoch = call->epoch;
    call->call = handler_call(call->calls->handlers, &request, callback, call);
}

static void finish(struct key_call *call)
{
    work_again(call->work);
    call->work = NULL;
    call->binding = NULL;
    call->fetch = NULL;
    call->call = NULL;
}

static void note_construct_failure(struct key_call *call, const struct call_result *result)
{
    struct instance *instance = binding_instance(call->binding);
    bool unanswered = result->started && result->outcome != CALL_FAILED;
    call->constructed = unanswered ? ANSWER_SILENCE : ANSWER_NO;
    free(call->construct_failure);
    call->construct_failure = text_format("construct failed: %s", result->message);
    text_replace(&call->failed_on, instance_uid(instance));
    if (call->first_touch)
        binding_note_unbuilt(call->binding, result->started);
    fleet_note_failure(call->calls->fleet, instance, call->first_try);
    /* A `construct` that still runs could build the key after its `close`. An HTTP one runs on without its connection.
     */
    if (result->may_still_run) {
        binding_abandon(call->binding);
        instance_discard(instance);
    } else if (unanswered && call->by_http) {
        binding_unsettle(call->binding);
    }
}

static void on_constructed(void *context, const struct call_result *result)
{
    struct key_call *call = context;
    if (result->outcome == CALL_SUCCEEDED) {
        call->constructed = ANSWER_YES;
        fleet_note_success(call->calls->fleet, binding_instance(call->binding), call->failed_on);
    } else {
        note_construct_failure(call, result);
    }
    finish(call);
}

static void construct(struct key_call *call, const struct pool *pool, struct slice payload)
{
    struct call_request request = {.handler = &pool->keys.construct,
                                   .facts.call = "construct",
                                   .payload = payload,
                                   .patience = CALL_START_PATIENCE};
    call->by_http = pool->keys.construct.kind == HANDLER_HTTP;
    call->first_touch = binding_touch(call->binding);
    begin(call, request, on_constructed);
}

static void on_payload(void *context, const struct kube_response *response)
{
    struct key_call *call = context;
    const struct pool *pool = instance_handler_pool(binding_instance(call->binding));
    AUTO_JSON cJSON *json = response->outcome == KUBE_OK ? json_parse(response->body) : NULL;
    call->fetch = NULL;
    if (!json_is(json_at(json, "metadata", "uid"), binding_status(call->binding).claim.resource_uid)) {
        /* The app has not been called, so this is no failure of the key or of its instance. */
        text_replace(&call->payload_failure, response->outcome == KUBE_OK
                                                 ? "the API server answered with something other than this resource"
                                                 : response->message);
        call->payload_retry_at = clock_wall(call->calls->runtime->process) + PAYLOAD_RETRY_DELAY;
        finish(call);
    } else if (!pool || pool->keys.construct.kind == HANDLER_NONE) {
        finish(call);
    } else {
        AUTO_BUFFER struct buffer payload = {0};
        json_bytes(json_at(json, "spec", "payload"), &payload);
        construct(call, pool, buffer_slice(&payload));
    }
}

void key_calls_construct(struct key_calls *calls, struct binding *binding, const struct resource_view *view,
                         struct work *work)
{
    const struct resource *resource = view->resource;
    struct key_call *call = prepare(calls, binding, work);
    call->first_try = !resource->status.failures;
    if (!resource->payload_omitted) {
        construct(call, view->pool, buffer_slice(&resource->payload));
        return;
    }
    struct kube_request request = {.verb = KUBE_GET,
                                   .type = &resource_type,
                                   .namespace = resource->object.namespace,
                                   .name = resource->object.name,
                                   .pool = view->pool->object.name};
    call->fetch = kube_send(calls->runtime->client, &request, on_payload, call);
}

static void on_idle_checked(void *context, const struct call_result *result)
{
    struct key_call *call = context;
    call->idle_check = result->outcome == CALL_SUCCEEDED ? ANSWER_YES
                       : result->outcome == CALL_FAILED  ? ANSWER_NO
                                                         : ANSWER_SILENCE;
    finish(call);
}

void key_calls_check_idle(struct key_calls *calls, struct binding *binding, const struct resource_view *view,
                          struct work *work)
{
    struct call_request request = {.handler = &view->pool->keys.idle_check, .facts.call = "idle-check"};
    begin(prepare(calls, binding, work), request, on_idle_checked);
}

void key_calls_observe(struct key_calls *calls, const struct binding *binding, struct resource_view *view)
{
    const struct resource_status *status = &view->resource->status;
    struct key_call *call = find_call(calls, view->resource->object.key);
    if (!call)
        return;
    bool same_epoch = binding && binding_status(binding).claim.epoch == call->epoch;
    if (!same_epoch || (status->phase == RESOURCE_READY && status->epoch == call->epoch))
        call->constructed = ANSWER_NONE;
    view->idle_check = same_epoch ? call->idle_check : ANSWER_NONE;
    call->idle_check = ANSWER_NONE;
    if (same_epoch && clock_wall(calls->runtime->process) < call->payload_retry_at) {
        view->payload_failure = call->payload_failure;
        view->payload_retry_at = call->payload_retry_at;
    } else if (call->constructed) {
        view->constructed = call->constructed;
        view->construct_failure = call->construct_failure;
    } else if (!status->failures || !call->failed_on) {
        key_call_free(call);
    }
}

bool key_calls_hold_up(const struct key_calls *calls, const struct resource *resource)
{
    const struct key_call *call = find_call(calls, resource->object.key);
    return call && call->work && !text_equal(binding_status(call->binding).claim.resource_uid, resource->object.uid);
}

const char *key_calls_failed_on(const struct key_calls *calls, const char *key)
{
    const struct key_call *call = find_call(calls, key);
    return call ? call->failed_on : NULL;
}

void key_calls_forget(struct key_calls *calls, const char *key)
{
    key_call_free(find_call(calls, key));
}

static void on_binding_gone(void *context, struct binding *binding)
{
    struct key_call *call = find_call(context, binding_resource_key(binding));
    if (call && call->binding == binding) {
        call_abandon(call->call);
        kube_call_cancel(call->fetch);
        finish(call);
    }
}

struct key_calls *key_calls_new(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers)
{
    struct key_calls *calls = memory_new(struct key_calls);
    *calls = (struct key_calls){runtime, fleet, handlers, {.context = calls, .binding_gone = on_binding_gone}};
    map_init(&calls->by_key, &runtime->process->hash_seed);
    fleet_listen(fleet, &calls->listener);
    return calls;
}

void key_calls_free(struct key_calls *calls)
{
    fleet_unlisten(&calls->listener);
    map_for_each(call, &calls->by_key, struct key_call, node)
        key_call_free(call);
    free(calls);
}
