/* Admits each request: finds its pool and key, checks its token, and then refuses it or starts an exchange. */
#pragma once

#include "base/budget.h"
#include "gateway/auth/authenticator.h"
#include "gateway/routing/router.h"
#include "http/client.h"
#include "http/server.h"

struct proxy;

/* All of it outlives the proxy. */
struct proxy_options {
    struct process *process;
    struct router *router;
    struct authenticator *authenticator;
    struct http_client *instances;
    struct budget *budget; /* of buffered bytes */
    const char *domain;    /* from route_parse_domain, or NULL */
    duration stall_timeout, answer_timeout;
    bool access_log;
    bool (*ready)(void *context); /* for /readyz */
    void *context;
};

struct proxy *proxy_new(const struct proxy_options *options);
/* Cuts the requests that are left. */
void proxy_free(struct proxy *proxy);
/* Until this call, every request is refused. */
void proxy_begin_serving(struct proxy *proxy);
/* Its context is the proxy. */
http_request_handler proxy_handle;
/* For shutting down: ends every request. With `gently`, WebSockets get close frames, which takes at most a second. */
void proxy_interrupt(struct proxy *proxy, bool gently);
