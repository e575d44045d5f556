/*
 * A call of a handler on an instance. handler_client.h starts one. A call is made at most once, and only through an
 * open fence. It may first wait for its turn (admission.h). Its timeout begins when it reaches the instance.
 *
 * The callback runs exactly once, from the loop and never from inside these functions, unless the call is abandoned
 * first. The handle is void after either. A call does not notice that its pod has gone: abandon it then.
 */
#pragma once

#include "api/pod.h"
#include "controller/handler/output.h"

#define CALL_DEFAULT_TIMEOUT (30 * SECOND)
/* With no controller to stop it, an exec that is not `direct` ends at most this long after its timeout and stopGrace.
 */
#define CALL_EXEC_OVERRUN 2500
/* The usual `patience`. A pod without a readiness probe is ready before its app listens. */
#define CALL_START_PATIENCE (10 * SECOND)
#define CALL_DEFAULT_OUTPUT_LIMIT ((size_t)16 * 1024)

struct call;

/* What the handler is told. Anything zero is left out, but for `shard` when there are `shards`. */
struct call_facts {
    const char *call; /* a literal: construct, close, idle-check, task or cycle */
    const char *key;
    int64_t epoch;
    const char *task;
    int attempt;
    const char *job, *step;
    int64_t serial;
    int shard, shards;
};

/* What lets a call outlive the controller. */
struct call_trace {
    const char *id;       /* letters, digits and dashes; names an exec's record in the container */
    const char *location; /* for handler_attach: where an HTTP handler said to poll */
    duration elapsed;     /* for handler_attach: how much of the timeout has passed */
    /* An HTTP handler has answered 202. Must not end the call. */
    void (*accepted)(void *context, const char *location);
};

/* Copied or retained as needed. */
struct call_request {
    const struct pod *pod;
    const struct handler *handler;
    struct call_facts facts;
    struct slice payload;
    bool payload_is_json;
    char *const *args; /* appended to an exec's command; NULL, or ends with NULL */
    duration timeout;  /* 0 for the handler's, or else CALL_DEFAULT_TIMEOUT */
    /*
     * How long to keep trying while the call certainly has not started, as when the app does not listen yet. An app
     * that is only busy, and a kubelet that cannot be reached, get more without being asked for.
     */
    duration patience;
    size_t output_limit;     /* 0 for CALL_DEFAULT_OUTPUT_LIMIT */
    bool keep_connection;    /* an HTTP call may use the connection of one that has just ended */
    struct call_trace trace; /* zero for a call that ends with the term */
};

enum call_outcome {
    CALL_SUCCEEDED,
    CALL_FAILED,      /* it answered: not 2xx, or not exit 0 */
    CALL_NOT_STARTED, /* certainly none of it ran */
    CALL_TIMED_OUT,
    CALL_LOST, /* it may have run */
    CALL_CANCELLED,
};

/* Valid during the callback. */
struct call_result {
    enum call_outcome outcome;
    const char *message; /* unless it succeeded: one line that names the cause, without the handler's output */
    bool started;        /* or may have */
    bool may_still_run;  /* an exec that could not be stopped: discard the instance */
    bool exited;         /* an exec that ended by itself, with `exit_code` */
    int exit_code;
    int http_status; /* of the final answer, or 0 */
    const struct output *output, *errors;
};

typedef void call_callback(void *context, const struct call_result *result);

/* Stops what runs in the pod, then answers: with CALL_CANCELLED, or with the real outcome if that came first. */
void call_cancel(struct call *call);
/* Drops the call and sends nothing more. What runs in the pod goes on. Takes NULL. */
void call_abandon(struct call *call);
/* False while it is certain that none of it has run. */
bool call_may_have_started(const struct call *call);
/* Whether an exec has its payload and a record in the container, so that handler_attach would find it. */
bool call_is_recorded(const struct call *call);

/* A word for statuses, such as TimedOut. */
const char *call_outcome_reason(enum call_outcome outcome);
/* Sets result, stderr, exitCode and httpStatus as far as they apply. The texts are their last 16 KiB, as UTF-8. */
void call_describe(const struct call_result *result, cJSON *json);
