/*
 * One call of the sandbox API, for as long as the gateway itself works on it.
 *
 * Its script runs from the top after each event, and looks at the caches anew. A function here that returns false or
 * NULL has begun a wait or has ended the call, and the script must return at once. So must it after any of those that
 * end the call, write or retry.
 */
#pragma once

#include "gateway/auth/secret_cache.h"
#include "gateway/proxy/proxy.h"
#include "gateway/sandbox/directory.h"
#include "gateway/sandbox/route.h"

/* What all calls work with. It outlives them. */
struct sandbox_context {
    struct process *process;
    struct kube_client *client;
    struct sandbox_directory directory;
    struct secret_cache *secrets;
    struct router *router;
    struct proxy *proxy;
    struct budget *budget;
    const char *domain; /* or NULL */
};

struct sandbox_call;
struct sandbox_calls;

struct call_state {
    const struct sandbox_context *context;
    struct sandbox_route route; /* a create puts the new sandbox's template and ID here */
    const struct http_head *request;
    const cJSON *body;  /* once call_has_body is true; an object */
    instant began_at;   /* since 1970 */
    bool has_tried;     /* a write of it may have committed */
    bool has_written;   /* one has */
    bool must_end;      /* it has resumed a sandbox whose timeout was to end it, and has yet to put that back */
    bool has_succeeded; /* whatever becomes of that write */
};

typedef void call_script(struct sandbox_call *call, const struct call_state *state);

struct sandbox_calls *sandbox_calls_new(const struct sandbox_context *context);
/* Refuses the calls that are left. */
void sandbox_calls_interrupt(struct sandbox_calls *calls);
void sandbox_calls_free(struct sandbox_calls *calls);
/* Takes over the stream, and runs the script for the first time. */
void sandbox_call_start(struct sandbox_calls *calls, const struct proxy_request *request,
                        const struct sandbox_route *route, call_script *script);

bool call_has_body(struct sandbox_call *call);
/* Whether the caches hold all that was written before the call came. */
bool call_is_fresh(struct sandbox_call *call);
const struct sandbox_secret *call_secret(struct sandbox_call *call);
/* The template's route, unless it is invalid. From then on, the call counts toward that pool. */
struct pool_route *call_pool_route(struct sandbox_call *call, const struct pool *pool);
/* Whether a request for the sandbox could go through now. It waits as such a request would. */
bool call_is_served(struct sandbox_call *call, const struct pool *pool);

/* Takes over the body. Unless the call then answers with success, it ends the sandbox again. */
void call_create(struct sandbox_call *call, const struct pool *pool, cJSON *body);
/* On condition that the resource is unchanged. */
void call_change(struct sandbox_call *call, const struct resource *resource, enum sandbox_state state, instant ends_at);
/* Likewise. The sandbox then pauses at its timeout, so a call that fails costs it no files. */
void call_resume(struct sandbox_call *call, const struct resource *resource, instant ends_at);
/* Likewise. Puts back what call_resume has changed. The call must then answer with success, even if this fails. */
void call_end_at_timeout(struct sandbox_call *call, const struct resource *resource);
/* Runs the script again in a moment, or gives this refusal once the call is `patience` old. */
void call_retry(struct sandbox_call *call, duration patience, const struct refusal *refusal);

/* These end the call. `json` is taken over; it and `next_token` may be NULL. */
void call_answer(struct sandbox_call *call, int status, cJSON *json, const char *next_token);
void call_refuse(struct sandbox_call *call, const struct refusal *refusal);
/* For a refusal that a late cache could be the cause of: the script first runs again on fresh ones. */
void call_refuse_if_fresh(struct sandbox_call *call, const struct refusal *refusal);
/* Passes the call on to the sandbox's agent, under this head, which is taken over. call_pool_route comes first. */
void call_forward(struct sandbox_call *call, struct http_head *head);
