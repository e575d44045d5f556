/*
 * What the protocols of exec handlers share. A run has an ID and a record in its container, so it outlives the
 * connection that started it. This module decides when to attach to it again, to stop it and to give it up.
 *
 * A protocol's struct embeds a `struct exec_run` as its first member, and only reads it. Each step of the protocol does
 * what `stage` says, and tells this module how that went.
 */
#pragma once

#include "controller/handler/call_protocol.h"
#include "controller/handler/exec_cleanup.h"
#include "controller/handler/wrapper.h"

enum exec_stage { EXEC_START, EXEC_ATTACH, EXEC_STOP };

struct exec_run;

struct exec_transport {
    /* Cancels the step that is in flight, if there is one. */
    void (*drop)(struct exec_run *run);
    /* The stop has had its time. Leads to exec_run_halted or exec_run_extend_stop. */
    void (*stop_overdue)(struct exec_run *run);
};

struct exec_run {
    struct call call;
    const struct exec_transport *transport;
    enum exec_stage stage;
    struct command command; /* the handler's */
    struct command variables;
    struct buffer input;
    char *container, *id;
    char *old; /* the IDs of records that the start removes, or NULL */
    duration stop_grace;
    instant stop_began_at, give_up_at;
    struct timer stop_delay, stop_limit;
    char *loss; /* why a run that cannot be attached to is being stopped */
    bool keep;  /* its record, until the outcome is stored */
};

/* A traced start takes its container's old records from `cleanup`. */
void exec_run_init(struct exec_run *run, const struct call_protocol *protocol, const struct exec_transport *transport,
                   struct process *process, struct exec_cleanup *cleanup, const struct call_request *request,
                   bool attach);
/* These two are a call_protocol's. */
void exec_run_stop(struct call *call);
void exec_run_destroy(struct call *call);

/* Each step begins with this. */
void exec_run_begin_step(struct exec_run *run);
/* Gives a stop that could not get through its whole time again. */
void exec_run_extend_stop(struct exec_run *run);
/* The container has a record of the run. */
void exec_run_under_way(struct exec_run *run);
/* A step ended without a verdict, while the command may be running. This may finish the call. */
void exec_run_interrupted(struct exec_run *run, const char *why);

/* These finish the call. */
void exec_run_exited(struct exec_run *run, int code);
void exec_run_lost(struct exec_run *run, const char *why, bool may_still_run);
/* As cancelled, timed out or lost, whichever began the stop. */
void exec_run_halted(struct exec_run *run, bool may_still_run);
