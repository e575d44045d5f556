/* The calls that a resource's next step depends on: `construct` and `idleCheck`. */
#include "base/text.h"
#include "controller/handler/call.h"
#include "controller/resource/internal.h"

/* A pod without a readiness probe is ready before its app listens. */
#define NOT_LISTENING_PAUSE 50

static void finish(struct key_state *state)
{
    call_abandon(state->call);
    timer_stop(&state->call_again);
    work_again(state->work);
    state->call = NULL;
    state->work = NULL;
}

static struct binding *called_binding(const struct key_state *state)
{
    struct binding *binding = fleet_binding(state->resources->term->fleet, state->node.key);
    while (binding && binding->epoch != state->call_epoch)
        binding = binding->twin;
    return binding;
}

static void on_answer(void *context, const struct call_result *result)
{
    struct key_state *state = context;
    state->call = NULL;
    if (state->constructing && result->outcome == CALL_NOT_STARTED && clock_monotonic() < state->call_deadline) {
        /* Longer pauses as time passes, because an exec that cannot start costs the API server each time. */
        timer_start(&state->call_again, MIN(NOT_LISTENING_PAUSE << state->call_tries, SECOND));
        state->call_tries = MIN(state->call_tries + 1, 8);
        return;
    }
    enum answer answer = result->outcome == CALL_SUCCEEDED ? ANSWER_YES
                         : result->outcome == CALL_FAILED  ? ANSWER_NO
                                                           : ANSWER_SILENCE;
    *(state->constructing ? &state->constructed : &state->idle_check) = answer;
    if (state->constructing && answer != ANSWER_YES) {
        free(state->construct_failure);
        state->construct_failure = text_format("construct failed: %s", result->message);
    }
    finish(state);
    struct binding *binding = called_binding(state);
    if (binding && result->may_still_run)
        instance_discard(binding->instance);
}

static void send_call(struct timer *timer)
{
    struct key_state *state = container_of(timer, struct key_state, call_again);
    struct term *term = state->resources->term;
    const struct binding *binding = called_binding(state);
    const struct resource *resource = informer_get(term->caches.resources, state->node.key);
    const struct pool *pool = binding ? binding_pool(binding) : NULL;
    const struct handler *handler = !pool ? NULL : state->constructing ? &pool->keys.construct : &pool->keys.idle_check;
    if (!resource || !handler || handler->kind == HANDLER_NONE || binding->instance->standing != STANDING_BUSY ||
        binding->restarts != binding->instance->pod->restarts ||
        !text_equal(binding->resource_uid, resource->object.uid)) {
        finish(state);
        return;
    }
    if (!state->call_deadline)
        state->call_deadline = clock_monotonic() + (handler->timeout ? handler->timeout : CALL_DEFAULT_TIMEOUT);
    struct call_request request = {
        .pod = binding->instance->pod,
        .handler = handler,
        .facts = {.call = state->constructing ? "construct" : "idle-check",
                  .key = binding->key,
                  .epoch = binding->epoch},
        .payload = state->constructing ? buffer_slice(&resource->payload) : slice_of(NULL),
    };
    state->call = call_start(term, &request, on_answer, state);
}

static void begin(struct key_state *state, const struct binding *binding, struct work *work, bool constructing)
{
    state->work = work;
    state->constructing = constructing;
    state->call_epoch = binding->epoch;
    state->call_deadline = 0;
    state->call_tries = 0;
    state->constructed = ANSWER_NONE;
    timer_init(&state->call_again, state->resources->term->loop, send_call);
    send_call(&state->call_again);
}

void key_call_construct(struct key_state *state, const struct binding *binding, struct work *work)
{
    begin(state, binding, work, true);
}

void key_call_idle_check(struct key_state *state, const struct binding *binding, struct work *work)
{
    begin(state, binding, work, false);
}

void key_call_interrupt(struct key_state *state, const struct binding *binding)
{
    if (state->work && !state->wait && state->call_epoch == binding->epoch)
        finish(state);
}
