/* What call.c shares with the two ways of calling. Each embeds a `struct call` as its first member. */
#pragma once

#include "base/log.h"
#include "controller/handler/call.h"

struct transport {
    /* Begins the call, or goes on with it after a pause. The first step never finishes the call. */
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
    struct timer next_step, deadline;
    duration timeout;
    instant patient_until;
    char *refusal; /* why the last try did not start it */
    double began;
    unsigned pauses;
    bool cancelled, stopping, stopped_unstarted;
};

struct call *http_call_new(const struct call_request *request, bool attach);
struct call *exec_call_new(const struct call_request *request, bool attach);

void call_finish(struct call *call, struct call_result result);
/* As timed out or cancelled, whichever began the stop. */
void call_finish_stopped(struct call *call, bool may_still_run);
/* Steps again after a pause that grows each time, and is at least `shortest`. */
void call_pause(struct call *call, duration shortest);
/* Tries again if there is patience left, and otherwise finishes as not started. */
void call_not_started(struct call *call, const char *message);

#define FACT_COUNT 11

struct fact {
    const char *header, *variable;
    const char *value; /* NULL if it is left out */
    struct number_text digits;
};

void call_list_facts(const struct call_request *request, struct fact facts[FACT_COUNT]);
