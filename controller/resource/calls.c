/* The calls that a resource's next step depends on: `construct` and `idleCheck`. */
#include "base/text.h"
#include "controller/handler/handler_client.h"
#include "controller/resource/internal.h"

/* A pod without a readiness probe is ready before its app listens. */
#define CONSTRUCT_PATIENCE (10 * SECOND)

static void finish(struct key_state *state)
{
    work_again(state->work);
    state->call = NULL;
    state->fetch = NULL;
    state->work = NULL;
}

static void note_construct(struct key_state *state, const struct call_result *result)
{
    struct binding *binding = state->called;
    struct instance *instance = binding->instance;
    bool succeeded = result->outcome == CALL_SUCCEEDED;
    bool unanswered = result->started && !succeeded && result->outcome != CALL_FAILED;
    state->constructed = succeeded ? ANSWER_YES : unanswered ? ANSWER_SILENCE : ANSWER_NO;
    binding->untouched = state->was_untouched && !result->started;
    binding->unbuilt = state->was_untouched && !succeeded;
    if (succeeded) {
        instance_note_success(instance, state->failed_on);
        return;
    }
    free(state->construct_failure);
    state->construct_failure = text_format("construct failed: %s", result->message);
    text_replace(&state->failed_on, instance->uid);
    instance_note_failure(instance, state->first_try);
    /* It could build the key after its close. Closing an HTTP call's connection stops nothing. */
    if (result->may_still_run) {
        binding_abandon(binding);
        instance_discard(instance);
    } else if (unanswered && state->by_http) {
        binding_unsettle(binding);
    }
}

static void on_answer(void *context, const struct call_result *result)
{
    struct key_state *state = context;
    if (state->constructing)
        note_construct(state, result);
    else
        state->idle_check = result->outcome == CALL_SUCCEEDED ? ANSWER_YES
                            : result->outcome == CALL_FAILED  ? ANSWER_NO
                                                              : ANSWER_SILENCE;
    finish(state);
}

static void prepare(struct key_state *state, struct binding *binding, bool constructing, struct work *work)
{
    state->work = work;
    state->called = binding;
    state->call_epoch = binding->epoch;
    state->constructed = ANSWER_NONE;
    state->constructing = constructing;
}

static void begin(struct key_state *state, struct call_request request)
{
    request.pod = state->called->instance->pod;
    request.facts.key = state->called->key;
    request.facts.epoch = state->call_epoch;
    state->call = handler_call(state->resources->handlers, &request, on_answer, state);
}

static void construct(struct key_state *state, const struct pool *pool, struct slice payload)
{
    state->by_http = pool->keys.construct.kind == HANDLER_HTTP;
    state->was_untouched = state->called->untouched;
    state->called->untouched = false;
    begin(state, (struct call_request){.handler = &pool->keys.construct,
                                       .facts.call = "construct",
                                       .payload = payload,
                                       .patience = CONSTRUCT_PATIENCE});
}

static void on_payload(void *context, const struct kube_response *response)
{
    struct key_state *state = context;
    const struct pool *pool = binding_pool(state->called);
    AUTO_JSON cJSON *json = response->outcome == KUBE_OK ? json_parse(response->body) : NULL;
    state->fetch = NULL;
    if (!text_equal(json_string(json_at(json, "metadata", "uid"), NULL), state->called->resource_uid)) {
        free(state->construct_failure);
        state->construct_failure =
            text_format("cannot read the payload: %s", json ? "the resource has been replaced" : response->message);
        state->constructed = ANSWER_NO;
        finish(state);
    } else if (!pool || pool->keys.construct.kind == HANDLER_NONE) {
        finish(state);
    } else {
        AUTO_BUFFER struct buffer payload = {0};
        json_bytes(json_at(json, "spec", "payload"), &payload);
        construct(state, pool, buffer_slice(&payload));
    }
}

void key_call_construct(struct key_state *state, struct binding *binding, const struct resource_view *view,
                        struct work *work)
{
    const struct resource *resource = view->resource;
    prepare(state, binding, true, work);
    state->first_try = !resource->status.failures;
    if (!resource->payload_omitted) {
        construct(state, view->pool, buffer_slice(&resource->payload));
        return;
    }
    struct kube_request request = {.verb = KUBE_GET,
                                   .type = &resource_type,
                                   .namespace = resource->object.namespace,
                                   .name = resource->object.name,
                                   .pool = view->pool->object.name};
    state->fetch = kube_send(state->resources->runtime->client, &request, on_payload, state);
}

void key_call_idle_check(struct key_state *state, struct binding *binding, const struct resource_view *view,
                         struct work *work)
{
    prepare(state, binding, false, work);
    begin(state, (struct call_request){.handler = &view->pool->keys.idle_check, .facts.call = "idle-check"});
}

void key_call_interrupt(struct key_state *state, const struct binding *binding)
{
    if ((state->call || state->fetch) && state->called == binding) {
        call_abandon(state->call);
        kube_call_cancel(state->fetch);
        finish(state);
    }
}
