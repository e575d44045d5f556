/*
 * An asynchronous client for a Kubernetes API server.
 *
 * A call answers exactly once, from the loop and never from inside kube_send, unless it is cancelled first: then it
 * never answers. Its handle is void after either. A callback may send and cancel other calls.
 *
 * Calls queue fairly, as base/fair_queue.h describes. One that hangs, as in a webhook, holds back only its own pool.
 */
#pragma once

#include "base/object.h"
#include "base/process.h"

/* The server gives up on a write after 34 s. */
#define KUBE_TRY_LIMIT (35 * SECOND)

struct kube_client;
struct kube_call;
struct kube_transport;

/* The transport must outlive it. */
struct kube_client *kube_client_new(struct process *process, struct kube_transport *transport);
/* Every call must have answered or been cancelled. Takes NULL. */
void kube_client_free(struct kube_client *client);
struct process *kube_client_process(const struct kube_client *client);
struct kube_transport *kube_client_transport(const struct kube_client *client);

enum kube_verb { KUBE_GET, KUBE_CREATE, KUBE_UPDATE, KUBE_MERGE_PATCH, KUBE_DELETE };

enum kube_priority {
    KUBE_FOREGROUND, /* someone waits for it */
    KUBE_BACKGROUND, /* housekeeping: goes after the foreground, but never starves */
};

/* Asked right before anything is sent, repeats included. */
struct kube_fence {
    bool (*open)(const struct kube_fence *fence);
};

#define KUBE_FENCED_MESSAGE "this process is not the leader"

/* Everything but the fence is copied. */
struct kube_request {
    enum kube_verb verb;
    const struct object_type *type;             /* NULL asks for the server's version */
    const char *namespace, *name, *subresource; /* each may be NULL; escaped here */
    const char *query;                          /* already escaped, without the "?" */
    const cJSON *body;
    bool metadata_only; /* asks for PartialObjectMetadata, or a list of it */
    bool urgent;        /* never queues behind other calls */
    /*
     * A request that got 429, 5xx or no answer is sent again, unchanged, with backoff, so every write must carry a name
     * or a precondition that makes repeating it safe. This is how long that may go on: 10 s if 0, or NEVER.
     */
    duration patience;
    /* A try that was sent is awaited past the patience, until the server itself must have given up on it. */
    bool await_verdict;
    const struct kube_fence *fence;
    /* Calls take turns by namespace, and then by this name within it. Those with NULL count as one more pool. */
    const char *pool;
    enum kube_priority priority;
};

enum kube_outcome {
    KUBE_OK,
    KUBE_NOT_FOUND,
    KUBE_ALREADY_EXISTS,
    KUBE_CONFLICT,
    KUBE_EXPIRED,     /* 410 */
    KUBE_FORBIDDEN,   /* 401, 403 as from a quota, and a webhook that denies with any code or is down */
    KUBE_INVALID,     /* any other 4xx */
    KUBE_UNAVAILABLE, /* patience ran out; a write may or may not have committed */
    KUBE_FENCED,
};

/* Valid during the callback. */
struct kube_response {
    enum kube_outcome outcome;
    const char *message; /* unless KUBE_OK: the server's own words, or what went wrong on the way */
    struct slice body;
    int status;           /* of HTTP; 0 if no answer came, but 408 for a list that took too long */
    bool repeated;        /* an earlier try may have committed, so a conflict can be with this very write */
    duration retry_after; /* what the server asked for, or 0 */
};

typedef void kube_callback(void *context, const struct kube_response *response);

struct kube_call *kube_send(struct kube_client *client, const struct kube_request *request, kube_callback *callback,
                            void *context);
/* Takes NULL. */
void kube_call_cancel(struct kube_call *call);

/* Gets the body of a successful answer piece by piece, the first of them empty. False cancels the call. */
typedef bool kube_receiver(void *context, struct slice bytes);

struct kube_streaming {
    duration answer_within, end_within;
    bool watch; /* shares a connection with other watches only, and is cut when that connection is suspect */
    bool busy;  /* of a watch: it shares one with other busy watches only */
    kube_receiver *receive;
};

/* A streamed GET, for watch.h and listing.h. It neither queues nor is repeated. `receive` must not call
 * kube_call_cancel on this call. */
struct kube_call *kube_open(struct kube_client *client, const struct kube_request *request,
                            const struct kube_streaming *streaming, kube_callback *callback, void *context);
/*
 * Cancels a call, but lets the server finish a list that it has begun: it records a cancelled one as its own error.
 * Takes NULL.
 */
void kube_call_abandon(struct kube_call *call);
