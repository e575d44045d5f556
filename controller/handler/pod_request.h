/*
 * One HTTP request to a pod. It is never sent twice, follows no redirect and knows no proxy.
 *
 * The callback runs exactly once, from the loop, unless the request is cancelled first. The handle is void after
 * either. Once connected there is no time limit: that is the caller's.
 */
#pragma once

#include "controller/handler/output.h"
#include "controller/runtime/runtime.h"
#include "http/message.h"

#define POD_REQUEST_MAX_FIELDS 16
/*
 * A request that crosses the server's closing of an idle connection is lost, and cannot be repeated. Servers allow two
 * seconds or more, so this side closes first.
 */
#define POD_CONNECTION_IDLE_LIMIT SECOND

struct pod_request;

/* The fields are copied. Everything else is borrowed until the request ends. */
struct pod_request_options {
    const char *ip;
    int port;
    const char *method; /* NULL to only connect */
    const char *path;   /* bytes that cannot stand in a path are escaped */
    const struct http_field *fields;
    size_t field_count;
    const struct slice *payload; /* or NULL */
    struct output *body;         /* NULL to answer as soon as the status is known */
    duration connect_timeout;
    const struct kube_fence *fence; /* or NULL */
    /* The Pod's UID, to keep the connection for a moment and to use one that was kept. NULL for a connection of its
     * own. */
    const char *keep_for;
    /* Or NULL. Runs as the request goes out, which may be before pod_request_start returns. Must not cancel it. */
    void (*sending)(void *context);
    /*
     * Or NULL. In place of `body`: gets the head's status with each piece of the body, of which the first may be empty.
     * Returns false to take the answer as ended. Must not cancel the request.
     */
    bool (*receive)(void *context, int status, struct slice bytes);
};

enum pod_outcome {
    POD_ANSWERED,
    POD_NOT_SENT,
    POD_BROKE_OFF, /* the pod may have acted on it */
};

/* Valid during the callback. */
struct pod_response {
    enum pod_outcome outcome;
    int status;
    const char *location; /* or NULL */
    duration retry_after; /* or 0 */
    const char *message;  /* unless it was answered */
    bool unheard;         /* connecting timed out, as it does while the pod's listen queue is full */
    bool refused;         /* nothing listens on the port */
};

typedef void pod_callback(void *context, const struct pod_response *response);

struct pod_request *pod_request_start(const struct runtime *runtime, const struct pod_request_options *options,
                                      pod_callback *callback, void *context);
/* Takes NULL. */
void pod_request_cancel(struct pod_request *request);
/* Whether the pod may have seen any of the request. */
bool pod_request_was_sent(const struct pod_request *request);
/* Whether any of the request has reached the pod's listen queue, or got further. */
bool pod_request_was_received(const struct pod_request *request);
/* Whether it went out on a connection that was kept. */
bool pod_request_reused(const struct pod_request *request);
