#include "api/task.h"

#include "api/names.h"
#include "base/text.h"

struct task_outcome task_outcome_of(const struct task *task)
{
    const struct task_status *status = &task->status;
    return (struct task_outcome){
        .finished_at = status->finished_at > 0 ? status->finished_at : task->object.created_at,
        .succeeded = status->phase == TASK_SUCCEEDED,
        .reason = status->reason,
        .attempts = status->attempts,
        .exited = status->exited,
        .exit_code = status->exit_code,
        .http_status = status->http_status,
    };
}

static void decode_status(struct task_status *status, const cJSON *object)
{
    const cJSON *json = json_at(object, "status");
    status->phase = task_phase_named(json_string(json_at(json, "phase"), NULL));
    status->observed_generation = json_integer(json_at(json, "observedGeneration"), 0);
    status->attempts = json_int(json_at(json, "attempts"), 0);
    status->restarts = json_int(json_at(json, "restarts"), 0);
    status->reason = json_copy_string(json_at(json, "reason"));
    status->message = json_copy_string(json_at(json, "message"));
    status->instance = json_copy_string(json_at(json, "instance"));
    status->instance_uid = json_copy_string(json_at(json, "instanceUID"));
    status->containers = json_copy_string(json_at(json, "containers"));
    status->location = json_copy_string(json_at(json, "location"));
    status->epoch = json_integer(json_at(json, "epoch"), 0);
    status->started_at = json_time(json_at(json, "startedAt"));
    status->finished_at = json_time(json_at(json, "finishedAt"));
    status->retry_at = json_time(json_at(json, "retryAt"));
    status->exited = json_at(json, "exitCode") != NULL;
    status->exit_code = json_int(json_at(json, "exitCode"), 0);
    status->http_status = json_int(json_at(json, "httpStatus"), 0);
    condition_decode(&status->scheduled, object, "Scheduled");
}

static bool decode_whole(struct object *object, const cJSON *json, struct error *error)
{
    struct task *task = (struct task *)object;
    const cJSON *spec = json_at(json, "spec");
    decode_status(&task->status, json);
    task->pool = json_copy_string(json_at(spec, "pool"));
    task->queue = json_copy_string(json_at(spec, "queue"));
    task->submitter = json_copy_string(json_at(spec, "submitter"));
    task->priority = json_int(json_at(spec, "priority"), 0);
    task->retries = json_int(json_at(spec, "retries"), 0);
    task->cancel = json_is_true(json_at(spec, "cancel"));
    task->queue_timeout = NEVER;
    task->ttl_after_finished = HOUR;
    bool outcome_valid = task_outcome_decode(&task->recorded, json, error) || !task_never_started(task);
    bool ttl_valid = work_duration_decode(spec, "ttlAfterFinished", &task->ttl_after_finished, error);
    if (task_finished(task))
        return ttl_valid;
    task->has_args = json_first(json_at(spec, "args")) != NULL;
    if (!work_order_decode(&task->order, spec, error) || !ttl_valid || !outcome_valid)
        return false;
    if (!task->pool == !task->queue)
        return error_set(error, "set exactly one of spec.pool and spec.queue");
    return work_duration_decode(spec, "queueTimeout", &task->queue_timeout, error);
}

static bool decode(struct object *object, const cJSON *json, struct error *error)
{
    struct task *task = (struct task *)object;
    bool valid = decode_whole(object, json, error);
    task->input_omitted = !task_finished(task) && work_order_input_size(&task->order) > TASK_CACHED_INPUT_LIMIT;
    if (task->input_omitted)
        work_order_drop_input(&task->order);
    return valid;
}

static void destroy(struct object *object)
{
    struct task *task = (struct task *)object;
    free(task->pool);
    free(task->queue);
    free(task->submitter);
    work_order_destroy(&task->order);
    free(task->status.reason);
    free(task->status.message);
    free(task->status.instance);
    free(task->status.instance_uid);
    free(task->status.containers);
    free(task->status.location);
    condition_destroy(&task->status.scheduled);
    task_outcome_destroy(&task->recorded);
}

const struct object_type task_type = {BERTH_API_VERSION, "Task", "tasks", sizeof(struct task), decode, destroy};
const struct object_type whole_task_type = {BERTH_API_VERSION,   "Task",       "tasks",
                                            sizeof(struct task), decode_whole, destroy};
