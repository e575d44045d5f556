/* Gives each request its script. That of a data call is here too. */
#include "gateway/sandbox/sandbox_api.h"

#include "gateway/sandbox/access.h"
#include "gateway/sandbox/control.h"

struct sandbox_api {
    struct sandbox_context context;
    struct sandbox_calls *calls;
};

static void pass_on(struct sandbox_call *call, const struct call_state *state, const struct resource *resource)
{
    const struct sandbox_secret *secret = call_secret(call);
    if (!secret)
        return;
    struct refusal refusal;
    struct http_head *head = data_call_admit(
        &(struct data_call){state->request, &state->route, resource, secret, clock_wall(state->context->process)},
        &refusal);
    if (head)
        call_forward(call, head);
    else
        call_refuse(call, &refusal);
}

/* Routing refuses these at once, and another gateway may only just have answered that the sandbox runs. */
static bool needs_fresh_caches(const struct call_state *state, const struct resource *resource)
{
    if (state->route.operation == SANDBOX_HEALTH && resource->status.phase != RESOURCE_READY)
        return true;
    return sandbox_is_stopped(resource->sandbox) &&
           (state->route.operation == SANDBOX_HEALTH || !resource->sandbox->resumes_on_request);
}

static void data_call(struct sandbox_call *call, const struct call_state *state)
{
    const struct sandbox_route *route = &state->route;
    struct found_sandbox found = directory_find(&state->context->directory, route->namespace, route->pool, route->id);
    struct refusal refusal;
    if (!*route->id) {
        refusal_set(&refusal, REFUSAL_BAD_KEY, "the header E2b-Sandbox-Id must give a sandbox's ID");
        call_refuse(call, &refusal);
    } else if (!found.pool) {
        refusal_set(&refusal, REFUSAL_NO_SUCH_KEY, SANDBOX_MISSING_MESSAGE);
        call_refuse_if_fresh(call, &refusal);
    } else if (!pool_sandbox_has_key_named(&found.pool->sandbox, found.resource->sandbox->owner)) {
        refusal_set(&refusal, REFUSAL_UNAUTHORIZED, SANDBOX_DISOWNED_MESSAGE);
        call_refuse_if_fresh(call, &refusal);
    } else if (call_pool_route(call, found.pool) &&
               (!needs_fresh_caches(state, found.resource) || call_is_fresh(call))) {
        pass_on(call, state, found.resource);
    }
}

bool sandbox_api_take(struct sandbox_api *api, const struct proxy_request *request)
{
    struct sandbox_route route;
    if (!sandbox_route_match(&route, request->head, api->context.domain))
        return false;
    /* In any other pool, such a host names a key or a port. */
    if (*route.pool && !directory_template(&api->context.directory, route.namespace, route.pool))
        return false;
    sandbox_call_start(api->calls, request, &route, sandbox_route_is_data(&route) ? data_call : sandbox_control_call);
    return true;
}

struct sandbox_api *sandbox_api_new(const struct sandbox_context *context)
{
    struct sandbox_api *api = memory_new(struct sandbox_api);
    api->context = *context;
    api->calls = sandbox_calls_new(&api->context);
    return api;
}

void sandbox_api_interrupt(struct sandbox_api *api)
{
    sandbox_calls_interrupt(api->calls);
}

void sandbox_api_free(struct sandbox_api *api)
{
    sandbox_calls_free(api->calls);
    free(api);
}
