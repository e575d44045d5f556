/*
 * When a call may go ahead. It needs a slot to run, which it keeps to its end, and for each connection that it opens a
 * slot to start, which it keeps until the instance has taken the connection up. Each kind of call has running slots of
 * its own, so none can use up another's.
 */
#pragma once

#include "api/pod.h"
#include "controller/handler/limiter.h"

enum call_class { CLASS_CLOSE, CLASS_KEY, CLASS_TASK, CLASS_CYCLE, CLASS_COUNT };

/* Embedded in its call. The members are this module's. */
struct admission {
    struct call_limits *limits;
    const struct pod *pod;
    enum handler_kind protocol;
    enum call_class class;
    struct limiter_slot running, starting;
    struct timer start_limit;
    struct series *waiting; /* while it does */
    const char *kind;
    void (*admitted)(struct admission *admission);
};

struct call_limits *call_limits_new(struct process *process);
/* Every admission must have been destroyed. */
void call_limits_free(struct call_limits *limits);

/* `kind` is a literal, as in call_facts. The pod is borrowed. */
void admission_init(struct admission *admission, struct call_limits *limits, const struct pod *pod,
                    enum handler_kind protocol, const char *kind, void (*admitted)(struct admission *admission));
/* Leads to `admitted`, at once or from the loop. A stop goes before other work, and needs no slot to run. */
void admission_request(struct admission *admission, bool stop);
/* The start that was admitted is over or given up; or the request is withdrawn, if it still waits. */
void admission_end_start(struct admission *admission);
/* Ends the start after that long, if nothing else has. */
void admission_limit_start(struct admission *admission, duration limit);
void admission_destroy(struct admission *admission);

/* Notes that the instance has taken this call up, and tells when it last took up any. */
void admission_note_progress(const struct admission *admission);
instant admission_last_progress(const struct admission *admission);
