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

static void on_answer(void *context, const struct call_result *result)
{
    struct key_state *state = context;
    enum answer answer = result->outcome == CALL_SUCCEEDED ? ANSWER_YES
                         : result->outcome == CALL_FAILED  ? ANSWER_NO
                                                           : ANSWER_SILENCE;
    *(state->constructing ? &state->constructed : &state->idle_check) = answer;
    if (state->constructing && answer != ANSWER_YES) {
        free(state->construct_failure);
        state->construct_failure = text_format("construct failed: %s", result->message);
    }
    finish(state);
    /* An idle check that cannot be stopped holds nothing; a construct could build the key after its close. */
    if (state->constructing && result->may_still_run) {
        binding_abandon(state->called);
        instance_discard(state->called->instance);
    }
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
