/*
 * Calls a handler on an instance, by HTTP or by exec. A call is made at most once, and only through an open fence.
 *
 * The callback runs exactly once, from the loop and never from inside call_start, unless the call is abandoned first.
 * The handle is void after either.
 */
#pragma once

#include "api/pod.h"
#include "controller/term.h"

#define CALL_DEFAULT_TIMEOUT (30 * SECOND)

struct call;

/* What the handler is told. Anything zero is left out. */
struct call_facts {
    const char *call; /* construct, close, idle-check, task or cycle */
    const char *key;
    int64_t epoch;
};

/* Copied or retained as needed. */
struct call_request {
    const struct pod *pod;
    const struct handler *handler;
    struct call_facts facts;
    struct slice payload;
    duration timeout; /* 0 for the handler's, or else CALL_DEFAULT_TIMEOUT */
};

enum call_outcome {
    CALL_SUCCEEDED,
    CALL_FAILED,      /* it answered: not 2xx, or not exit 0 */
    CALL_NOT_STARTED, /* certainly none of it ran */
    CALL_TIMED_OUT,
    CALL_LOST, /* it may have run */
};

/* Valid during the callback. */
struct call_result {
    enum call_outcome outcome;
    const char *message; /* unless it succeeded: one line that names the cause */
    bool may_still_run;  /* a `direct` exec that cannot be stopped: discard the instance */
};

typedef void call_callback(void *context, const struct call_result *result);

struct call *call_start(struct term *term, const struct call_request *request, call_callback *callback, void *context);
/* Drops the call and sends nothing more. What runs in the pod goes on. Takes NULL. */
void call_abandon(struct call *call);
