/*
 * How requests reach an API server. Queueing, retries, deadlines and the fence are above this interface, in the client.
 * Connections, TLS and credentials are below it. curl/transport.h has the real one, and a test may bring its own.
 *
 * A transfer is one HTTP request and its answer. It has no deadline. Its callbacks run from the loop, never from inside
 * a function of the transport, and never after `close`. All but `may_send` may start and close any transfer.
 */
#pragma once

#include "base/buffer.h"
#include "base/time.h"

struct kube_exec_transport;

/* Each implementation has its own struct behind this handle. */
struct kube_transfer {
    struct kube_transport *transport;
};

/*
 * Lanes share no connection. libcurl visits every transfer of a connection for each packet, so watches keep apart from
 * calls, and those that bring most events keep apart from the rest.
 */
enum kube_lane { KUBE_LANE_CALLS, KUBE_LANE_WATCHES, KUBE_LANE_BUSY_WATCHES, KUBE_LANE_EXECS };

#define KUBE_LANE_COUNT 4

/* Valid until the transfer is closed or the callback returns. */
struct kube_transfer_end {
    const char *failure; /* NULL if a whole answer came */
    struct slice body;   /* what did not go to `data` */
};

struct kube_transfer_callbacks {
    /*
     * Asked right before the request is written, and again if it is written anew on another connection. False makes
     * the transfer fail. Until this has returned true the request is certainly not sent. From then on the server may
     * process it, even after a failure or a close.
     */
    bool (*may_send)(void *context);
    /* The answer has begun. `retry_after` is 0 without that header. */
    void (*head)(void *context, int status, duration retry_after);
    /* The next piece of the body, never empty. Only a streamed request with a 2xx answer gets any. */
    void (*data)(void *context, struct slice bytes);
    /* The last callback. The transfer must still be closed. */
    void (*end)(void *context, const struct kube_transfer_end *end);
};

/* Everything that it points to is borrowed until the transfer is closed. */
struct kube_transfer_request {
    const char *method;
    const char *target; /* the path and the query, escaped */
    const char *accept;
    const char *content_type, *body; /* both NULL without a body */
    enum kube_lane lane;
    bool streamed;
    const struct kube_transfer_callbacks *callbacks;
    void *context;
};

struct kube_transport {
    const char *server_name; /* for the log */
    struct kube_exec_transport *exec;

    struct kube_transfer *(*start)(struct kube_transport *transport, const struct kube_transfer_request *request);
    /* Aborts the transfer if it has not ended, and frees it. */
    void (*close)(struct kube_transfer *transfer);
    /* The lane's connections may be dead, so later transfers get new ones. Open transfers go on. */
    void (*reconnect)(struct kube_transport *transport, enum kube_lane lane);

    /* A transport without credentials leaves the rest NULL. */

    /*
     * Whether the transfer had no credentials at its start. Such a transfer sends nothing. It ends without a failure
     * once there are credentials, and the caller starts another.
     */
    bool (*awaits_credentials)(const struct kube_transfer *transfer);
    /* The server answered this transfer with 401. Tells whether another might go with other credentials. */
    bool (*renew_credentials)(struct kube_transfer *transfer);
};
