/* What call.c shares with the two ways of calling. Each embeds a `struct call` as its first member. */
#pragma once

#include "base/log.h"
#include "controller/handler/admission.h"
#include "controller/handler/call.h"

struct transport {
    /* Opens the call's next connection, now that it is admitted. It never finishes the call before it returns. */
    void (*step)(struct call *call);
    /* Ends what may run in the pod, and leads to call_finish or call_finish_stopped. */
    void (*stop)(struct call *call);
    bool (*may_have_started)(const struct call *call);
    /* Cancels what is in flight and frees the transport's own members. */
    void (*destroy)(struct call *call);
};

struct call {
    const struct transport *transport;
    struct term *term;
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

struct call *http_call_new(struct loop *loop, const struct call_request *request, bool attach);
struct call *exec_call_new(struct loop *loop, const struct call_request *request, bool attach);

void call_finish(struct call *call, struct call_result result);
/* As timed out or cancelled, whichever began the stop. */
void call_finish_stopped(struct call *call, bool may_still_run);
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
