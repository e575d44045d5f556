/* A Task. So that each costs little, it keeps no result, no large input, and no input at all once it has finished. */
#pragma once

#include "api/task_outcome.h"
#include "api/task_phase.h"
#include "api/work.h"

#define TASK_DEFAULT_TIMEOUT (30 * MINUTE)
/* Of the payload and arguments together. */
#define TASK_CACHED_INPUT_LIMIT ((size_t)4 * 1024)

struct task_status {
    enum task_phase phase;
    int attempts;
    int restarts;           /* the pod's when the attempt began */
    char *reason, *message; /* or NULL */
    char *instance, *instance_uid;
    char *containers; /* the record of the app when the attempt began (api/app.h), or NULL */
    char *location;   /* from a 202 */
    int64_t observed_generation, epoch;
    instant started_at, finished_at, retry_at;
    bool exited;
    int exit_code, http_status;
    struct condition scheduled;
};

struct task {
    struct object object;
    char *pool, *queue; /* one of them */
    char *submitter;    /* or NULL */
    struct work_order order;
    bool has_args;
    bool input_omitted; /* `order` lacks the payload and arguments */
    int priority, retries;
    duration queue_timeout; /* NEVER if unset */
    duration ttl_after_finished;
    bool cancel;
    struct task_status status;
    struct task_outcome recorded;
};

extern const struct object_type task_type;
/* Keeps the input, however large it is. */
extern const struct object_type whole_task_type;

/* What the status of a finished Task says. Borrows from it. */
struct task_outcome task_outcome_of(const struct task *task);

static inline bool task_finished(const struct task *task)
{
    return task->status.phase == TASK_SUCCEEDED || task->status.phase == TASK_FAILED;
}

static inline bool task_never_started(const struct task *task)
{
    return task->status.phase == TASK_QUEUED && task->status.attempts == 0;
}

/* It finished, and then came back from a backup without its status. */
static inline bool task_lost_its_status(const struct task *task)
{
    return task->recorded.finished_at && task_never_started(task);
}
