/* Admits each request: finds its pool and key, checks its token, and then refuses it or starts an exchange. */
#pragma once

#include "base/budget.h"
#include "gateway/auth/authenticator.h"
#include "gateway/auth/secret_cache.h"
#include "gateway/proxy/own_answer.h"
#include "gateway/proxy/route_match.h"
#include "gateway/routing/router.h"
#include "http/client.h"
#include "http/server.h"

struct proxy;

/* A request, and as much as is known of where it goes. */
struct proxy_request {
    struct http_stream *stream;
    const struct http_head *head; /* NULL if it could not be read */
    const char *client_ip;
    /* Each is NULL until it is known. */
    const struct route_match *match;
    struct pool_route *pool;
};

/* All of it outlives the proxy. */
struct proxy_options {
    struct process *process;
    struct router *router;
    struct authenticator *authenticator;
    struct secret_cache *secrets;
    struct http_client *instances;
    struct budget *budget; /* of buffered bytes */
    const char *domain;    /* from route_parse_domain, or NULL */
    duration stall_timeout, answer_timeout;
    bool access_log;
    bool (*ready)(void *context); /* for /readyz */
    /* Or NULL. Is offered each request first, and returns true if it has taken the stream over. */
    bool (*divert)(void *context, const struct proxy_request *request);
    void *context;
};

struct proxy *proxy_new(const struct proxy_options *options);
/* Cuts the requests that are left. */
void proxy_free(struct proxy *proxy);
/* Until this call, every request is refused. */
void proxy_begin_serving(struct proxy *proxy);
/* Its context is the proxy. */
http_request_handler proxy_handle;
/* For a diverted request that has been answered: counts it, logs it and closes its stream. */
void proxy_finish(struct proxy *proxy, const struct proxy_request *request, struct request_outcome outcome);
/* For one that has been admitted. Takes over its stream, and the head, which must have room for the stamp. */
void proxy_forward_to_agent(struct proxy *proxy, const struct proxy_request *request, struct http_head *head,
                            refusal_writer *write_refusal);
/* For shutting down: ends every request. With `gently`, WebSockets get close frames, which takes at most a second. */
void proxy_interrupt(struct proxy *proxy, bool gently);
