/* Merge patches of a Task's status. Each belongs to the caller. */
#pragma once

#include "base/process.h"
#include "controller/task/decide.h"

/* Which attempt runs where. */
struct attempt_start {
    const struct pod *pod;
    const struct pool *pool;
    int attempt;
    int64_t epoch;
    instant started_at;
};

/* How an attempt ended. A zeroed one may be destroyed. */
struct attempt_outcome {
    enum call_outcome kind;
    const char *reason; /* a literal */
    char *message;
    cJSON *details; /* the members that the handler's answer gives; or NULL */
    instant ended_at;
    bool instance_left;
};

struct attempt_outcome attempt_outcome_of_call(const struct call_result *result, instant now);
void attempt_outcome_destroy(struct attempt_outcome *outcome);

/* Says why it waits; NULL says that nothing is in the way any more. */
cJSON *task_status_waiting(const struct task *task, const struct cause *obstacle, instant now);
bool task_status_explains(const struct task *task, const struct cause *obstacle);
cJSON *task_status_started(const struct task *task, const struct attempt_start *start);
cJSON *task_status_located(const char *location);
cJSON *task_status_ended(const struct process *process, const struct task *task, const struct attempt_outcome *outcome,
                         enum task_sequel sequel);
cJSON *task_status_restated(const struct task *task);
cJSON *task_status_restored(const struct task *task);
cJSON *task_status_rejected(const struct task *task, const struct cause *cause, instant now);
