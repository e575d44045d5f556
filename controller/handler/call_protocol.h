/*
 * The side of a call that its protocol sees. call.c admits, times, repeats and finishes every call. A protocol, which
 * is HTTP, exec or the agent's, does the I/O. Its struct embeds a `struct call` as its first member.
 */
#pragma once

#include "base/log.h"
#include "controller/handler/admission.h"
#include "controller/handler/call.h"
#include "controller/runtime/runtime.h"

struct call_protocol {
    /* Opens the call's next connection, now that it is admitted. It never finishes the call before it returns. */
    void (*step)(struct call *call);
    /* Ends what may run in the pod, and leads to call_finish or call_finish_stopped. */
    void (*stop)(struct call *call);
    bool (*may_have_started)(const struct call *call);
    /* Cancels what is in flight and frees the protocol's own members. */
    void (*destroy)(struct call *call);
    enum handler_kind admitted_as; /* whose limits apply */
};

struct call {
    const struct call_protocol *protocol;
    const struct runtime *runtime;
    const struct pod *pod;
    const char *kind; /* a literal, for metrics */
    call_callback *callback;
    void *context;
    struct output output, errors;
    struct admission admission;
    struct timer next_step, deadline;
    duration timeout, patience;
    instant first_tried_at, tried_at; /* of its steps */
    double began;
    unsigned pauses;
    bool cancelled, stopping, stopped_unstarted, recorded;
};

/* Sets up the rest of a call whose `protocol` is set, and asks for its admission. */
void call_begin(struct call *call, const struct runtime *runtime, struct call_limits *limits,
                const struct call_request *request, bool attach, call_callback *callback, void *context);

void call_finish(struct call *call, struct call_result result);
/* As timed out or cancelled, whichever began the stop. */
void call_finish_stopped(struct call *call, bool may_still_run);
/* The instance has a record of the call, which a later leader can attach to. */
void call_note_recorded(struct call *call);
/* The protocol has lost track of the call, and stops it of its own accord. The timeout no longer applies. */
void call_note_stopping(struct call *call);
/* Steps again as soon as it is admitted. */
void call_step(struct call *call);
/* Starts the timeout, or starts it again. It lasts at least `shortest`. */
void call_start_timeout(struct call *call, duration shortest);
/* Steps again after a pause that grows each time, and is at least `shortest`. */
void call_pause(struct call *call, duration shortest);
/* Tries again unless `patience` has passed since the first try, and then finishes as not started. */
void call_not_started(struct call *call, duration patience, const char *message);

#define FACT_COUNT 11

struct fact {
    const char *header, *variable;
    const char *value; /* NULL if it is left out */
    struct number_text digits;
};

void call_list_facts(const struct call_request *request, struct fact facts[FACT_COUNT]);
