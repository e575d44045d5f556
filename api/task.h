/* A Task. Its result is never decoded, and a finished one keeps no payload, so that records cost little. */
#pragma once

#include "api/work.h"

#define TASK_DEFAULT_TIMEOUT (30 * MINUTE)

enum task_phase { TASK_QUEUED, TASK_RUNNING, TASK_SUCCEEDED, TASK_FAILED };

struct task_status {
    enum task_phase phase;
    int attempts;
    int restarts;           /* the pod's when the attempt began */
    char *reason, *message; /* or NULL */
    char *instance, *instance_uid;
    char *location; /* from a 202 */
    int64_t observed_generation, epoch;
    instant started_at, finished_at, retry_at;
    struct condition scheduled;
};

struct task {
    struct object object;
    char *pool, *queue; /* one of them */
    char *submitter;    /* or NULL */
    struct work_order order;
    int priority, retries;
    duration queue_timeout; /* NEVER if unset */
    duration ttl_after_finished;
    bool cancel;
    struct task_status status;
};

extern const struct object_type task_type;

const char *task_phase_name(enum task_phase phase);

static inline bool task_finished(const struct task *task)
{
    return task->status.phase == TASK_SUCCEEDED || task->status.phase == TASK_FAILED;
}
