/* The calls that a resource's next step depends on: `construct` and `idleCheck`. */
#include "base/text.h"
#include "controller/handler/call.h"
#include "controller/resource/internal.h"

/* A pod without a readiness probe is ready before its app listens. */
#define CONSTRUCT_PATIENCE (10 * SECOND)

static void finish(struct key_state *state)
{
    work_again(state->work);
    state->call = NULL;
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

static void begin(struct key_state *state, struct binding *binding, struct call_request request, struct work *work)
{
    state->work = work;
    state->called = binding;
    state->call_epoch = binding->epoch;
    state->constructed = ANSWER_NONE;
    request.pod = binding->instance->pod;
    request.facts.key = binding->key;
    request.facts.epoch = binding->epoch;
    state->call = call_start(state->resources->term, &request, on_answer, state);
}

void key_call_construct(struct key_state *state, struct binding *binding, const struct resource_view *view,
                        struct work *work)
{
    struct call_request request = {
        .handler = &view->pool->keys.construct,
        .facts.call = "construct",
        .payload = buffer_slice(&view->resource->payload),
        .patience = CONSTRUCT_PATIENCE,
    };
    state->constructing = true;
    state->by_http = request.handler->kind == HANDLER_HTTP;
    state->first_try = !view->resource->status.failures;
    state->was_untouched = binding->untouched;
    binding->untouched = false;
    begin(state, binding, request, work);
}

void key_call_idle_check(struct key_state *state, struct binding *binding, const struct resource_view *view,
                         struct work *work)
{
    state->constructing = false;
    begin(state, binding, (struct call_request){.handler = &view->pool->keys.idle_check, .facts.call = "idle-check"},
          work);
}

void key_call_interrupt(struct key_state *state, const struct binding *binding)
{
    if (state->call && state->called == binding) {
        call_abandon(state->call);
        finish(state);
    }
}
