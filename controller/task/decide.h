/* What to do next about one Task. Pure: times are on the wall clock, and are passed in. */
#pragma once

#include "api/task.h"
#include "controller/handler/call.h"

/* This leader's own part in an attempt. */
enum attempt_stage {
    STAGE_NONE,
    STAGE_HAS_SLOT, /* it has a slot, and the write that says Running may have been sent */
    STAGE_CALLING,  /* the handler has been called, or attached to */
    STAGE_ENDED,    /* the outcome is known, and is not yet in the status */
};

struct task_view {
    const struct task *task;
    instant arrived_at;
    enum attempt_stage stage;
    bool status_is_ours; /* the status says Running, and names this very attempt */
    bool slot_is_usable; /* its instance can still run it */
    bool lacks_input;    /* its payload and arguments are not in the cache, and have not been fetched */
    bool key_closed;     /* the binding that it runs on has ended */
    bool has_location;   /* the handler has answered 202 */
};

enum task_action {
    TASK_WAIT,     /* for a change, or until `until` */
    TASK_BACK_OFF, /* leave the queue until `until` */
    TASK_QUEUE,    /* wait for a slot, at most until `until` */
    TASK_FETCH,    /* get its input */
    TASK_START,    /* write Running */
    TASK_CALL,
    TASK_ATTACH, /* attach to an earlier leader's attempt */
    TASK_STOP,   /* stop the call */
    TASK_NOTE_LOCATION,
    TASK_RECORD,   /* write the attempt's outcome */
    TASK_DROP,     /* drop this leader's attempt, then decide again */
    TASK_REJECT,   /* fail it for `reason`, without an attempt */
    TASK_RESTATE,  /* write its end again after an edit, because `kubectl wait` ignores older conditions */
    TASK_ANNOTATE, /* copy its outcome into an annotation */
    TASK_RESTORE,  /* write its status from that annotation */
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

/* `instance_left`: the instance stopped taking work, so an attempt that never started is not the Task's fault. */
enum task_sequel task_sequel(const struct task *task, enum call_outcome outcome, bool instance_left);
