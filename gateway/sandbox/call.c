/* Each thing that a script can wait for, and the ways in which a call ends. */
#include "gateway/sandbox/call.h"

#include "gateway/sandbox/answer.h"
#include "informer/cached_write.h"
#include "informer/freshness.h"

#include <stdio.h>

#define MAX_BODY_SIZE ((size_t)256 * 1024)
#define BODY_TIMEOUT (30 * SECOND)
/* The controller makes the Secret when it sees the first template, so a call may come just before. */
#define SECRET_PATIENCE (5 * SECOND)
#define RETRY_PAUSE 10
/* A write loses only to another one of the same sandbox. */
#define MAX_WRITES 20

struct sandbox_calls {
    const struct sandbox_context *context;
    struct list calls, creating;
    struct list cleanups;
    struct log_throttle warnings;
};

struct sandbox_call {
    struct list_node node;
    struct sandbox_calls *calls;
    struct call_state state;
    call_script *script;
    struct http_stream *stream;
    char *client_ip;
    struct route_match match; /* for the access log */
    struct buffer text;
    size_t charged;
    struct timer timer;
    instant arrived_at; /* monotonic */
    struct freshness_wait *wait;
    struct cached_write *write;
    struct routed_request *routed;
    struct refusal *failure; /* of a wait or a write, which ends the call; or NULL */
    int fresh_caches, writes;
    bool body_ended, continued;
    bool created; /* a sandbox whose ID nobody has been told */
};

/* The write that ends such a sandbox. If it fails, the sandbox is left to its timeout, and a list shows it. */
struct cleanup {
    struct list_node node;
    struct kube_call *call;
};

static void on_cleaned_up(void *context, UNUSED const struct kube_response *response)
{
    struct cleanup *cleanup = context;
    list_remove(&cleanup->node);
    free(cleanup);
}

static struct kube_request request_for(const struct sandbox_call *call, const cJSON *body, const char *name)
{
    const struct sandbox_route *route = &call->state.route;
    /* An older CRD would drop what makes the key a sandbox. */
    return (struct kube_request){
        name ? KUBE_MERGE_PATCH : KUBE_CREATE, &resource_type, route->namespace,      name,
        .query = "fieldValidation=Strict",     .body = body,   .metadata_only = true, .pool = route->pool};
}

static void end_created_sandbox(const struct sandbox_call *call)
{
    const struct sandbox_route *route = &call->state.route;
    AUTO_JSON cJSON *body = sandbox_change_json(NULL, SANDBOX_ENDED, 0);
    struct resource_name name = resource_name(route->pool, route->id);
    struct kube_request request = request_for(call, body, name.text);
    struct cleanup *cleanup = memory_new(struct cleanup);
    list_append(&call->calls->cleanups, &cleanup->node);
    cleanup->call = kube_send(call->state.context->client, &request, on_cleaned_up, cleanup);
}

static struct proxy_request as_proxy_request(struct sandbox_call *call)
{
    const char *invalid;
    bool has_pool = *call->match.pool_key;
    snprintf(call->match.key, sizeof call->match.key, "%s", call->state.route.id);
    return (struct proxy_request){
        call->stream, call->state.request, call->client_ip, has_pool ? &call->match : NULL,
        has_pool ? router_find_pool(call->state.context->router, call->match.pool_key, &invalid) : NULL};
}

/* The stream has been closed or handed on. */
static void call_free(struct sandbox_call *call)
{
    if (call->created)
        end_created_sandbox(call);
    timer_stop(&call->timer);
    freshness_cancel(call->wait);
    cached_write_cancel(call->write);
    list_remove(&call->node);
    budget_charge(call->state.context->budget, &call->charged, 0);
    buffer_free(&call->text);
    cJSON_Delete((cJSON *)call->state.body);
    free((void *)call->state.request);
    free(call->client_ip);
    free(call->failure);
    free(call);
}

static void finish(struct sandbox_call *call, struct request_outcome outcome)
{
    if (call->routed)
        pool_route_withdraw(call->routed);
    struct proxy_request request = as_proxy_request(call);
    proxy_finish(call->state.context->proxy, &request, outcome);
    call_free(call);
}

void call_refuse(struct sandbox_call *call, const struct refusal *refusal)
{
    finish(call, sandbox_refusal_writer(&call->state.route, call->state.request)(call->stream, refusal));
}

void call_refuse_if_fresh(struct sandbox_call *call, const struct refusal *refusal)
{
    if (call_is_fresh(call))
        call_refuse(call, refusal);
}

void call_answer(struct sandbox_call *call, int status, cJSON *json, const char *next_token)
{
    struct http_field token = {SLICE("X-Next-Token"), slice_of(next_token)};
    own_answer_json(call->stream, status, json, &token, next_token != NULL);
    cJSON_Delete(json);
    call->created = false;
    finish(call, (struct request_outcome){status});
}

void call_forward(struct sandbox_call *call, struct http_head *head)
{
    struct proxy_request request = as_proxy_request(call);
    call->match.passive = call->state.route.operation == SANDBOX_HEALTH;
    proxy_forward_to_agent(call->state.context->proxy, &request, head,
                           sandbox_refusal_writer(&call->state.route, call->state.request));
    call_free(call);
}

/* A write is awaited even if the client has gone, because the sandbox that it creates must be ended afterwards. */
static void advance(void *context)
{
    struct sandbox_call *call = context;
    if (call->write)
        return;
    struct http_stream_status status = http_stream_status(call->stream);
    struct refusal refusal;
    if (status.failure == HTTP_FAILURE_BROKEN_OFF) {
        finish(call, (struct request_outcome){0});
    } else if (status.failure) {
        refusal_of_failure(&refusal, &status);
        call_refuse(call, &refusal);
    } else if (call->failure) {
        call_refuse(call, call->failure);
    } else if (!call->wait) {
        call->script(call, &call->state);
    }
}

static void on_timer(struct timer *timer)
{
    advance(container_of(timer, struct sandbox_call, timer));
}

static duration age_of(const struct sandbox_call *call)
{
    return clock_monotonic(call->state.context->process) - call->arrived_at;
}

static struct refusal *new_failure(struct sandbox_call *call)
{
    return call->failure = memory_resize(call->failure, sizeof *call->failure);
}

void call_retry(struct sandbox_call *call, duration patience, const struct refusal *refusal)
{
    if (age_of(call) >= patience) {
        call_refuse(call, refusal);
        return;
    }
    http_stream_pause(call->stream, true);
    timer_start(&call->timer, MAX(RETRY_PAUSE, age_of(call) / 10));
}

static void read_body(struct sandbox_call *call)
{
    const struct http_head *request = call->state.request;
    struct http_part part;
    if (request->expects_continue && !call->continued)
        http_stream_write_continue(call->stream);
    call->continued = true;
    while (!call->body_ended && call->text.length <= MAX_BODY_SIZE && http_stream_read(call->stream, &part)) {
        buffer_append_slice(&call->text, part.data);
        call->body_ended = part.end;
    }
    http_stream_pause(call->stream, call->body_ended);
    budget_charge(call->state.context->budget, &call->charged, http_head_size(request) + call->text.capacity);
}

bool call_has_body(struct sandbox_call *call)
{
    const struct http_head *request = call->state.request;
    struct refusal refusal;
    if (call->state.body)
        return true;
    bool too_large = request->has_length && request->length > MAX_BODY_SIZE;
    if (!too_large)
        read_body(call);
    if (too_large || call->text.length > MAX_BODY_SIZE) {
        refusal_set(&refusal, REFUSAL_BAD_REQUEST, "the body has more than %zu bytes", MAX_BODY_SIZE);
    } else if (call->body_ended) {
        call->state.body = call->text.length ? json_parse(buffer_slice(&call->text)) : cJSON_CreateObject();
        if (cJSON_IsObject(call->state.body))
            return true;
        refusal_set(&refusal, REFUSAL_BAD_REQUEST, "the body is not a JSON object");
    } else if (age_of(call) < BODY_TIMEOUT) {
        timer_start(&call->timer, http_stream_status(call->stream).failure ? 0 : BODY_TIMEOUT - age_of(call));
        return false;
    } else {
        refusal_set(&refusal, REFUSAL_REQUEST_TIMEOUT, "the body did not come within %s",
                    duration_format(BODY_TIMEOUT).text);
    }
    call_refuse(call, &refusal);
    return false;
}

static void on_fresh(void *context, const char *failure)
{
    struct sandbox_call *call = context;
    call->wait = NULL;
    call->fresh_caches++;
    if (failure) {
        log_warn_throttled(call->state.context->process, &call->calls->warnings, "cannot look a sandbox up", failure);
        refusal_set(new_failure(call), REFUSAL_API_UNAVAILABLE,
                    "cannot look the sandbox up: the Kubernetes API does not answer");
    }
    advance(call);
}

bool call_is_fresh(struct sandbox_call *call)
{
    const struct sandbox_directory *directory = &call->state.context->directory;
    struct informer *caches[] = {directory->resources, directory->pools};
    if (call->fresh_caches == ARRAY_LENGTH(caches))
        return true;
    http_stream_pause(call->stream, true);
    call->wait = freshness_wait_now(caches[call->fresh_caches], FRESHNESS_DEADLINE, on_fresh, call);
    return false;
}

const struct sandbox_secret *call_secret(struct sandbox_call *call)
{
    struct refusal refusal = {REFUSAL_API_UNAVAILABLE};
    const struct sandbox_secret *secret = secret_cache_get(call->state.context->secrets, &refusal.cause);
    if (!secret)
        call_retry(call, SECRET_PATIENCE, &refusal);
    return secret;
}

static void set_pool(struct sandbox_call *call, const char *pool_key)
{
    snprintf(call->match.pool_key, sizeof call->match.pool_key, "%s", pool_key);
    snprintf(call->state.route.pool, sizeof call->state.route.pool, "%s", object_key_name(pool_key));
}

struct pool_route *call_pool_route(struct sandbox_call *call, const struct pool *pool)
{
    const char *invalid;
    struct pool_route *route = router_find_pool(call->state.context->router, pool->object.key, &invalid);
    set_pool(call, pool->object.key);
    if (route && !invalid)
        return route;
    struct refusal refusal;
    refusal_set(&refusal, REFUSAL_INVALID, "the template %s is invalid: %s", pool->object.name, invalid);
    call_refuse(call, &refusal);
    return NULL;
}

static void on_routed(void *context)
{
    timer_start(&((struct sandbox_call *)context)->timer, 0);
}

bool call_is_served(struct sandbox_call *call, const struct pool *pool)
{
    if (!call->routed) {
        struct pool_route *route = call_pool_route(call, pool);
        if (!route)
            return false;
        call->routed = pool_route_open(route, call->state.route.id, false, (struct fingerprint){0});
        routed_request_set_owner(call->routed, on_routed, call);
    }
    const struct routed_state *routed = routed_request_state(call->routed);
    duration left = routed->hold_until - clock_monotonic(call->state.context->process);
    if (routed->phase == ROUTED_REVOKED)
        pool_route_retry(call->routed);
    if (routed->phase == ROUTED_HELD && left <= 0)
        pool_route_expire(call->routed);
    if (routed->phase == ROUTED_GRANTED)
        return true;
    if (routed->phase == ROUTED_REFUSED)
        call_refuse(call, routed->refusal);
    else
        timer_start_by(&call->timer, left);
    return false;
}

static bool on_answered(void *context, const struct kube_response *response)
{
    struct sandbox_call *call = context;
    /* A new sandbox's name is random, so whatever has it is this call's own. */
    bool done = response->outcome == KUBE_OK || response->outcome == KUBE_ALREADY_EXISTS;
    bool lost_race = !call->created && cached_write_lost_race(response->outcome);
    call->state.has_written |= done;
    call->state.has_tried |= done || response->repeated;
    call->created &= call->state.has_tried || response->outcome == KUBE_UNAVAILABLE;
    if (call->state.has_succeeded)
        call->state.must_end = lost_race && call->writes < MAX_WRITES;
    if (done || lost_race)
        return true;
    log_warn_throttled(call->state.context->process, &call->calls->warnings, "cannot write a sandbox",
                       response->message);
    if (!call->state.has_succeeded)
        refusal_of_write(new_failure(call), "the sandbox", response);
    return false;
}

/* Whether or not the cache has caught up, the script may go on: every change is conditional. */
static void on_write_done(void *context, UNUSED const char *late)
{
    struct sandbox_call *call = context;
    call->write = NULL;
    list_append(&call->calls->calls, &call->node);
    advance(call);
}

static void start_write(struct sandbox_call *call, const struct object *basis, cJSON *body)
{
    const struct sandbox_context *context = call->state.context;
    struct kube_request request = request_for(call, body, basis ? basis->name : NULL);
    const struct cached_write_options options = {context->directory.resources, basis, .answered = on_answered,
                                                 .done = on_write_done, .context = call};
    call->write = cached_write_start(context->client, &request, &options);
    http_stream_pause(call->stream, true);
    cJSON_Delete(body);
}

static int count_creating(const struct sandbox_calls *calls, const char *pool_key)
{
    int count = 0;
    list_for_each(call, &calls->creating, struct sandbox_call, node)
        count += text_equal(call->match.pool_key, pool_key);
    return count;
}

void call_create(struct sandbox_call *call, const struct pool *pool, cJSON *body)
{
    struct pool_route *route = call_pool_route(call, pool);
    int pending = route ? pool_route_pending_keys(route) + count_creating(call->calls, pool->object.key) : 0;
    if (route && pending < pool->keys.max_pending) {
        snprintf(call->state.route.id, sizeof call->state.route.id, "%s",
                 json_string(json_at(body, "spec", "key"), ""));
        call->created = true;
        list_append(&call->calls->creating, &call->node);
        start_write(call, NULL, body);
        return;
    }
    cJSON_Delete(body);
    struct refusal refusal;
    refusal_set(&refusal, REFUSAL_TOO_MANY_PENDING, "%d sandboxes already wait for an instance of this template",
                pending);
    if (route)
        call_refuse(call, &refusal);
}

static void start_patch(struct sandbox_call *call, const struct resource *resource, cJSON *patch)
{
    set_pool(call, resource->pool_key);
    if (call->writes++ < MAX_WRITES) {
        start_write(call, &resource->object, patch);
        return;
    }
    cJSON_Delete(patch);
    struct refusal refusal;
    refusal_set(&refusal, REFUSAL_API_UNAVAILABLE, "the sandbox kept changing while the gateway tried to write to it");
    call_refuse(call, &refusal);
}

void call_change(struct sandbox_call *call, const struct resource *resource, enum sandbox_state state, instant ends_at)
{
    start_patch(call, resource, sandbox_change_json(&resource->object, state, ends_at));
}

void call_resume(struct sandbox_call *call, const struct resource *resource, instant ends_at)
{
    call->state.must_end = !resource->sandbox->pauses_at_timeout;
    start_patch(call, resource, sandbox_resumption_json(&resource->object, ends_at));
}

void call_end_at_timeout(struct sandbox_call *call, const struct resource *resource)
{
    call->state.has_succeeded = true;
    call->writes++;
    start_write(call, &resource->object, sandbox_end_at_timeout_json(&resource->object));
}

void sandbox_call_start(struct sandbox_calls *calls, const struct proxy_request *request,
                        const struct sandbox_route *route, call_script *script)
{
    const struct sandbox_context *context = calls->context;
    struct sandbox_call *call = memory_new(struct sandbox_call);
    call->calls = calls;
    call->state = (struct call_state){context, *route, http_head_copy(request->head, 0),
                                      .began_at = clock_wall(context->process)};
    call->script = script;
    call->stream = request->stream;
    call->client_ip = text_copy(request->client_ip);
    call->arrived_at = clock_monotonic(context->process);
    call->body_ended = !request->head->has_body;
    list_append(&calls->calls, &call->node);
    budget_charge(context->budget, &call->charged, http_head_size(request->head));
    timer_init(&call->timer, context->process, on_timer);
    http_stream_set_owner(call->stream, advance, call);
    advance(call);
}

struct sandbox_calls *sandbox_calls_new(const struct sandbox_context *context)
{
    struct sandbox_calls *calls = memory_new(struct sandbox_calls);
    calls->context = context;
    return calls;
}

void sandbox_calls_interrupt(struct sandbox_calls *calls)
{
    struct refusal refusal;
    refusal_set(&refusal, REFUSAL_SHUTTING_DOWN, "the gateway shut down before the request was answered");
    list_for_each(call, &calls->creating, struct sandbox_call, node)
        call_refuse(call, &refusal);
    list_for_each(call, &calls->calls, struct sandbox_call, node)
        call_refuse(call, &refusal);
}

void sandbox_calls_free(struct sandbox_calls *calls)
{
    sandbox_calls_interrupt(calls);
    list_for_each(cleanup, &calls->cleanups, struct cleanup, node) {
        kube_call_cancel(cleanup->call);
        on_cleaned_up(cleanup, NULL);
    }
    free(calls);
}
