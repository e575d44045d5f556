/* What to do next about one Task. Pure: times are on the wall clock, and are passed in. */
#pragma once

#include "api/task.h"
#include "controller/handler/call.h"

/* This leader's own part in an attempt. */
enum attempt_stage {
    STAGE_NONE,
    STAGE_SEATED,  /* it has a slot, and the take may have been sent */
    STAGE_CALLING, /* the handler has been called, or attached to */
    STAGE_ENDED,   /* the outcome is known, and is not yet in the status */
};

struct task_view {
    const struct task *task;
    instant arrived_at;
    enum attempt_stage stage;
    bool status_is_ours; /* the status says Running, and names this very attempt */
    bool seat_holds;     /* its instance can still take it */
    bool lacks_input;    /* its payload and arguments are not in the cache, and have not been fetched */
    bool key_closed;     /* the binding that it runs on has ended */
    bool has_location;   /* the handler has answered 202 */
};

enum task_action {
    TASK_WAIT,     /* for a change, or until `until` */
    TASK_STAND_BY, /* out of line until `until` */
    TASK_LINE_UP,  /* wait for a slot, at most until `until` */
    TASK_FETCH,    /* its input */
    TASK_TAKE,     /* write Running */
    TASK_CALL,
    TASK_ATTACH, /* to an earlier leader's attempt */
    TASK_STOP,   /* the call */
    TASK_NOTE_LOCATION,
    TASK_RECORD,   /* the attempt's outcome */
    TASK_DROP,     /* this leader's attempt, then decide again */
    TASK_REJECT,   /* fail it for `reason`, without an attempt */
    TASK_RESTATE,  /* its end, for a spec that was edited afterwards: `kubectl wait` ignores older conditions */
    TASK_ANNOTATE, /* it with its outcome */
    TASK_RESTORE,  /* its status from that annotation */
    TASK_DELETE,
};

struct task_step {
    enum task_action action;
    instant until; /* 0 for no timer */
    const char *reason;
};

#define REASON_CANCELLED "Cancelled"
#define REASON_QUEUE_TIMEOUT "QueueTimeout"
#define REASON_INVALID_TASK "Invalid"

struct task_step task_decide(const struct task_view *view, instant now);

static inline bool task_is_unwanted(const struct task *task)
{
    return task->cancel || task->object.deleting;
}

enum task_sequel {
    SEQUEL_SUCCEED,
    SEQUEL_FAIL,
    SEQUEL_RETRY,   /* after a backoff */
    SEQUEL_REQUEUE, /* at once, and the attempt does not count */
};

/* `instance_left`: it stopped taking work, so that an attempt that never started says nothing about the Task. */
enum task_sequel task_sequel(const struct task *task, enum call_outcome outcome, bool instance_left);
