/*
 * One HTTP/1.1 exchange with a pod. It never sends anything twice, follows no redirect and knows no proxy.
 *
 * The callback runs exactly once, from the loop, unless the exchange is cancelled first. The handle is void after
 * either. Once connected there is no time limit: that is the caller's.
 */
#pragma once

#include "controller/handler/output.h"
#include "base/loop.h"
#include "kube/client.h"

struct http_exchange;

/* Connections that wait, for a second at most, to be used again. A zeroed one is empty. */
struct http_connections {
    struct map peers;
};

/* Every exchange that uses them must have ended. */
void http_connections_close(struct http_connections *connections);

/* Everything is borrowed until the exchange ends. */
struct http_request {
    const char *ip;
    int port;
    struct slice message; /* as it is sent; empty to only connect */
    struct output *body;  /* NULL to answer as soon as the status is known */
    duration connect_timeout;
    const struct kube_fence *fence; /* or NULL */
    struct http_connections *reuse; /* NULL for a connection of its own */
    const char *peer;               /* with `reuse`: names the pod, because an address can pass to another */
    /* Or NULL. Runs as the message goes out, which may be before http_start returns. Must not end the exchange. */
    void (*sending)(void *context);
};

enum http_outcome {
    HTTP_ANSWERED,
    HTTP_NOT_SENT,
    HTTP_BROKEN, /* the peer may have acted on it */
};

/* Valid during the callback. */
struct http_response {
    enum http_outcome outcome;
    int status;
    const char *location; /* or NULL */
    duration retry_after; /* or 0 */
    const char *message;  /* unless it was answered */
    bool unheard;         /* connecting timed out, as it does while the peer's listen queue is full */
};

typedef void http_callback(void *context, const struct http_response *response);

struct http_exchange *http_start(struct loop *loop, const struct http_request *request, http_callback *callback,
                                 void *context);
/* Takes NULL. */
void http_cancel(struct http_exchange *exchange);
/* Whether the peer may have seen any of the request. */
bool http_was_sent(const struct http_exchange *exchange);
/* Whether the request has reached the peer's listen queue, or got further. */
bool http_was_received(const struct http_exchange *exchange);

/* Appends the request line and Host. Bytes that cannot stand in a path are escaped. */
void http_begin_message(struct buffer *out, const char *method, const char *path, const char *ip, int port);
