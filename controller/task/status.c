/* Builds the patch for each change of a Task's status. */
#include "controller/task/status.h"

#include "base/random.h"
#include "base/text.h"

#define FIRST_BACKOFF SECOND
#define LONGEST_BACKOFF (5 * MINUTE)

struct attempt_outcome attempt_outcome_of_call(const struct call_result *result, instant now)
{
    cJSON *details = cJSON_CreateObject();
    call_describe(result, details);
    return (struct attempt_outcome){.kind = result->outcome,
                                    .reason = call_outcome_reason(result->outcome),
                                    .message = text_copy(result->message),
                                    .details = details,
                                    .ended_at = now};
}

void attempt_outcome_destroy(struct attempt_outcome *outcome)
{
    free(outcome->message);
    cJSON_Delete(outcome->details);
}

static cJSON *in_phase(cJSON *status, const struct task *task, enum task_phase phase, const char *reason,
                       const char *message)
{
    json_set_integer(status, "observedGeneration", task->object.generation);
    json_set_string(status, "phase", task_phase_name(phase));
    json_set_string(status, "reason", reason);
    json_set_string(status, "message", message);
    return status;
}

static void set_scheduled(cJSON *status, const struct task *task, struct condition condition, instant now)
{
    condition_append(status, "Scheduled", condition, &task->status.scheduled, task->object.generation, now);
}

static cJSON *finish(cJSON *status, const struct task *task, struct condition condition, instant now)
{
    if (condition.holds)
        in_phase(status, task, TASK_SUCCEEDED, NULL, NULL);
    else
        in_phase(status, task, TASK_FAILED, condition.reason, condition.message);
    json_set_time(status, "finishedAt", now);
    json_set_time(status, "retryAt", 0);
    condition_append(status, condition.holds ? "Complete" : "Failed",
                     condition_of(true, condition.reason, condition.message), &(struct condition){0},
                     task->object.generation, now);
    return status;
}

bool task_status_explains(const struct task *task, const struct cause *obstacle)
{
    const struct condition *scheduled = &task->status.scheduled;
    if (obstacle)
        return condition_says(scheduled, condition_failing(obstacle));
    return !scheduled->present || scheduled->holds;
}

cJSON *task_status_waiting(const struct task *task, const struct cause *obstacle, instant now)
{
    cJSON *status = in_phase(cJSON_CreateObject(), task, TASK_QUEUED, obstacle ? obstacle->reason : NULL,
                             obstacle ? obstacle->message : NULL);
    if (obstacle)
        set_scheduled(status, task, condition_failing(obstacle), now);
    else
        json_set(status, "conditions", cJSON_CreateNull());
    return status;
}

cJSON *task_status_started(const struct task *task, const struct attempt_start *start)
{
    static const char *const of_last_attempt[] = {"result",   "resultTruncated", "stderr",   "stderrTruncated",
                                                  "exitCode", "httpStatus",      "location", "retryAt"};
    cJSON *status = in_phase(cJSON_CreateObject(), task, TASK_RUNNING, NULL, NULL);
    for (size_t i = 0; task->status.instance && i < ARRAY_LENGTH(of_last_attempt); i++)
        json_set(status, of_last_attempt[i], cJSON_CreateNull());
    json_set_integer(status, "attempts", start->attempt);
    AUTO_FREE char *containers = app_record(start->pod, start->pool);
    json_set_string(status, "containers", containers);
    json_set_string(status, "pool", start->pool->object.name);
    json_set_string(status, "instance", start->pod->object.name);
    json_set_string(status, "instanceUID", start->pod->object.uid);
    json_set_integer(status, "restarts", start->pod->restarts);
    json_set_integer(status, "epoch", start->epoch);
    json_set_time(status, "startedAt", start->started_at);
    set_scheduled(status, task, condition_of(true, "Taken", ""), start->started_at);
    return status;
}

cJSON *task_status_located(const char *location)
{
    cJSON *status = cJSON_CreateObject();
    json_set_string(status, "location", location);
    return status;
}

cJSON *task_status_ended(const struct process *process, const struct task *task, const struct attempt_outcome *outcome,
                         enum task_sequel sequel)
{
    cJSON *status = outcome->details ? cJSON_Duplicate(outcome->details, true) : cJSON_CreateObject();
    if (sequel == SEQUEL_SUCCEED || sequel == SEQUEL_FAIL) {
        struct condition condition =
            condition_of(sequel == SEQUEL_SUCCEED, outcome->reason, outcome->message ? outcome->message : "");
        return finish(status, task, condition, outcome->ended_at);
    }
    duration backoff = random_backoff(process, (unsigned)task->status.attempts, FIRST_BACKOFF, LONGEST_BACKOFF);
    if (sequel == SEQUEL_REQUEUE)
        json_set_integer(status, "attempts", task->status.attempts - 1);
    /* A Task that has never started goes on counting its queueTimeout from its creation. */
    if (sequel == SEQUEL_RETRY || task->status.attempts > 1)
        json_set_time(status, "retryAt", outcome->ended_at + (sequel == SEQUEL_RETRY ? backoff : 0));
    json_set(status, "conditions", cJSON_CreateNull());
    return in_phase(status, task, TASK_QUEUED, outcome->reason, outcome->message);
}

cJSON *task_status_restated(const struct task *task)
{
    const struct task_status *status = &task->status;
    struct condition condition =
        condition_of(status->phase == TASK_SUCCEEDED, status->reason ? status->reason : task_phase_name(status->phase),
                     status->message);
    return finish(cJSON_CreateObject(), task, condition, status->finished_at);
}

cJSON *task_status_restored(const struct task *task)
{
    const struct task_outcome *outcome = &task->recorded;
    const char *phase = task_phase_name(outcome->succeeded ? TASK_SUCCEEDED : TASK_FAILED);
    struct condition condition = condition_of(outcome->succeeded, outcome->reason ? outcome->reason : phase,
                                              "it finished before it was restored, and its output was not kept");
    cJSON *status = cJSON_CreateObject();
    task_outcome_describe(outcome, status);
    return finish(status, task, condition, outcome->finished_at);
}

cJSON *task_status_rejected(const struct task *task, const struct cause *cause, instant now)
{
    return finish(cJSON_CreateObject(), task, condition_failing(cause), now);
}
