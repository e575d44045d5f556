/*
 * A call that changes a sandbox writes on condition that it is as the cache shows it. One that only reads, or that
 * refuses, first waits for fresh caches. So no gateway contradicts what another has just answered.
 */
#include "gateway/sandbox/control.h"

#include "base/random.h"
#include "gateway/sandbox/answer.h"
#include "gateway/sandbox/page.h"
#include "gateway/sandbox/parameters.h"

static struct slice api_key_of(const struct call_state *state)
{
    return http_head_find(state->request, SLICE("X-API-Key"));
}

static void refuse_as_missing(struct sandbox_call *call)
{
    struct refusal refusal;
    refusal_set(&refusal, REFUSAL_NO_SUCH_KEY, SANDBOX_MISSING_MESSAGE);
    call_refuse_if_fresh(call, &refusal);
}

static void answer_with_token(struct sandbox_call *call, const struct call_state *state, struct found_sandbox found,
                              int status)
{
    const struct sandbox_secret *secret = call_secret(call);
    if (!secret)
        return;
    cJSON *json = sandbox_describe(found.resource, found.pool, state->context->domain);
    json_set_string(json, "envdAccessToken", sandbox_secret_token(secret, found.resource).text);
    call_answer(call, status, json, NULL);
}

static cJSON *new_sandbox_json(const struct call_state *state, const struct pool *pool, const struct creation *creation,
                               const struct sandbox_secret *secret)
{
    struct process *process = state->context->process;
    struct random_name id = random_name(process);
    const char *owner = pool_sandbox_key_name(&pool->sandbox, api_key_of(state));
    AUTO_FREE char *sealed = creation->variables ? sandbox_secret_seal(process, secret, pool->object.key, id.text,
                                                                       owner, slice_of(creation->variables))
                                                 : NULL;
    const struct sandbox sandbox = {
        .owner = owner,
        .metadata = creation->metadata,
        .variables = sealed,
        .started_at = state->began_at,
        .ends_at = state->began_at + creation->timeout,
        .pauses_at_timeout = creation->pauses_at_timeout,
        .resumes_on_request = creation->resumes_on_request,
    };
    cJSON *json = resource_new_json(pool, id.text, state->began_at);
    json_set(json_member(json, "spec"), "sandbox", sandbox_json(&sandbox));
    return json;
}

static void create(struct sandbox_call *call, const struct call_state *state)
{
    const char *name = json_string(json_at(state->body, "templateID"), "");
    const struct pool *pool = directory_template(&state->context->directory, state->route.namespace, name);
    AUTO_CREATION struct creation creation = {0};
    const struct sandbox_secret *secret;
    struct refusal refusal;
    if (!pool || !pool_sandbox_key_name(&pool->sandbox, api_key_of(state))) {
        refusal_set(&refusal, REFUSAL_NO_SUCH_POOL, "the namespace %s has no template \"%.64s\" for this API key",
                    state->route.namespace, name);
        call_refuse_if_fresh(call, &refusal);
    } else if (!call_pool_route(call, pool)) {
        return;
    } else if (!creation_parse(&creation, state->body, pool, &refusal)) {
        call_refuse_if_fresh(call, &refusal);
    } else if ((secret = call_secret(call))) {
        call_create(call, pool, new_sandbox_json(state, pool, &creation, secret));
    }
}

static void offer(void *page, const struct resource *resource)
{
    sandbox_page_offer(page, resource);
}

static void list(struct sandbox_call *call, const struct call_state *state)
{
    const struct sandbox_directory *directory = &state->context->directory;
    struct refusal refusal;
    struct sandbox_page *page = sandbox_page_new(state->request->query, &refusal);
    if (!page) {
        call_refuse(call, &refusal);
        return;
    }
    directory_each(directory, state->route.namespace, api_key_of(state), offer, page);
    cJSON *items = cJSON_CreateArray();
    const struct resource *item;
    for (size_t i = 0; (item = sandbox_page_item(page, i)); i++)
        cJSON_AddItemToArray(
            items, sandbox_describe(item, informer_get(directory->pools, item->pool_key), state->context->domain));
    AUTO_FREE char *next_token = sandbox_page_next_token(page);
    sandbox_page_free(page);
    call_answer(call, 200, items, next_token);
}

/* Whether the processes of a paused sandbox have been given up. Until then, resuming would bring them back. */
static bool has_settled(struct sandbox_call *call, struct found_sandbox found)
{
    struct refusal refusal;
    refusal_set(&refusal, REFUSAL_HOLD_TIMEOUT, "holdTimeout passed: no controller has paused the sandbox yet");
    if (!resource_is_pausing(found.resource))
        return true;
    call_retry(call, found.pool->gateway.hold_timeout, &refusal);
    return false;
}

static void finish_connecting(struct sandbox_call *call, const struct call_state *state, struct found_sandbox found)
{
    const struct sandbox *sandbox = found.resource->sandbox;
    if (state->must_end && state->has_tried && sandbox->pauses_at_timeout && !sandbox_is_stopped(sandbox))
        call_end_at_timeout(call, found.resource);
    else
        answer_with_token(call, state, found, 200);
}

/* It never shortens the timeout of a sandbox that runs. */
static void connect_to(struct sandbox_call *call, const struct call_state *state, struct found_sandbox found)
{
    const struct sandbox *sandbox = found.resource->sandbox;
    struct refusal refusal;
    duration timeout;
    if (state->has_succeeded)
        finish_connecting(call, state, found);
    else if (!parameters_timeout(state->body, found.pool, &timeout, &refusal))
        call_refuse_if_fresh(call, &refusal);
    else if (!has_settled(call, found))
        return;
    else if (!state->has_written && sandbox_is_stopped(sandbox))
        call_resume(call, found.resource, state->began_at + timeout);
    else if (!state->has_written && sandbox->ends_at < state->began_at + timeout)
        call_change(call, found.resource, SANDBOX_RUNNING, state->began_at + timeout);
    else if ((state->has_written || call_is_fresh(call)) && call_is_served(call, found.pool))
        finish_connecting(call, state, found);
}

static void set_timeout(struct sandbox_call *call, const struct call_state *state, struct found_sandbox found)
{
    struct refusal refusal;
    duration timeout;
    if (!json_at(state->body, "timeout")) {
        refusal_set(&refusal, REFUSAL_BAD_REQUEST, "timeout is missing");
    } else if (sandbox_is_stopped(found.resource->sandbox)) {
        refusal_set(&refusal, REFUSAL_CONFLICT, "the sandbox is paused: connect to it, with the timeout");
    } else if (parameters_timeout(state->body, found.pool, &timeout, &refusal)) {
        call_change(call, found.resource, SANDBOX_RUNNING, state->began_at + timeout);
        return;
    }
    call_refuse_if_fresh(call, &refusal);
}

static void pause_sandbox(struct sandbox_call *call, const struct call_state *state, struct found_sandbox found)
{
    struct refusal refusal;
    if (state->has_written || sandbox_is_stopped(found.resource->sandbox)) {
        refusal_set(&refusal, REFUSAL_CONFLICT, "the sandbox is paused already");
        if (!has_settled(call, found))
            return;
        if (state->has_tried)
            call_answer(call, 204, NULL, NULL);
        else
            call_refuse_if_fresh(call, &refusal);
    } else if (!parameters_allow_pause(json_at(state->body, "memory"), found.pool, &refusal)) {
        call_refuse_if_fresh(call, &refusal);
    } else if (!found.resource->status.volume) {
        refusal_set(&refusal, REFUSAL_NOT_IMPLEMENTED, "pausing needs a volume, and this sandbox has none");
        call_refuse_if_fresh(call, &refusal);
    } else {
        call_change(call, found.resource, SANDBOX_PAUSED, state->began_at);
    }
}

/* Another key's sandbox is as missing as one that has ended. */
static struct found_sandbox find_own(const struct call_state *state)
{
    const struct sandbox_route *route = &state->route;
    struct found_sandbox found = directory_find(&state->context->directory, route->namespace, route->pool, route->id);
    bool own = found.pool && text_equal(pool_sandbox_key_name(&found.pool->sandbox, api_key_of(state)),
                                        found.resource->sandbox->owner);
    return own ? found : (struct found_sandbox){0};
}

static void act_on_sandbox(struct sandbox_call *call, const struct call_state *state)
{
    enum sandbox_operation operation = state->route.operation;
    struct found_sandbox found = find_own(state);
    bool is_done = operation == SANDBOX_KILL ? state->has_written || (state->has_tried && !found.pool)
                                             : operation == SANDBOX_SET_TIMEOUT && state->has_written;
    if (is_done)
        call_answer(call, 204, NULL, NULL);
    else if (!found.pool)
        refuse_as_missing(call);
    else if (operation == SANDBOX_KILL) /* also while the template is invalid */
        call_change(call, found.resource, SANDBOX_ENDED, 0);
    else if (!call_pool_route(call, found.pool))
        return;
    else if (operation == SANDBOX_CONNECT)
        connect_to(call, state, found);
    else if (operation == SANDBOX_SET_TIMEOUT)
        set_timeout(call, state, found);
    else if (operation == SANDBOX_PAUSE)
        pause_sandbox(call, state, found);
    else if (operation == SANDBOX_CREATE ? call_is_served(call, found.pool) : call_is_fresh(call))
        answer_with_token(call, state, found, operation == SANDBOX_CREATE ? 201 : 200);
}

void sandbox_control_call(struct sandbox_call *call, const struct call_state *state)
{
    const struct sandbox_route *route = &state->route;
    struct refusal refusal;
    if (route->operation == SANDBOX_UNSUPPORTED) {
        refusal_set(&refusal, REFUSAL_NOT_IMPLEMENTED, "Berth has no %s", route->lacking);
        call_refuse(call, &refusal);
    } else if (!api_key_of(state).length) {
        refusal_set(&refusal, REFUSAL_UNAUTHORIZED, "the header X-API-Key is missing");
        call_refuse(call, &refusal);
    } else if (!directory_knows_key(&state->context->directory, route->namespace, api_key_of(state))) {
        refusal_set(&refusal, REFUSAL_UNAUTHORIZED, "no template in the namespace %s lists this API key",
                    route->namespace);
        call_refuse_if_fresh(call, &refusal);
    } else if (!call_has_body(call)) {
        return;
    } else if (route->operation == SANDBOX_CREATE && !state->has_written) {
        create(call, state);
    } else if (route->operation != SANDBOX_LIST) {
        act_on_sandbox(call, state);
    } else if (call_is_fresh(call)) {
        list(call, state);
    }
}
