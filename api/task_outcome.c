#include "api/task_outcome.h"

#include "api/names.h"
#include "api/task_phase.h"
#include "base/text.h"

/* What a condition's reason may hold. */
#define REASON_LIMIT 1024

bool task_outcome_decode(struct task_outcome *outcome, const cJSON *object, struct error *error)
{
    const char *text = json_string(json_at(object, "metadata", "annotations", ANNOTATION_OUTCOME), NULL);
    if (!text)
        return true;
    AUTO_JSON cJSON *json = json_parse(slice_of(text));
    const char *name = json_string(json_at(json, "name"), NULL);
    enum task_phase phase = task_phase_named(json_string(json_at(json, "phase"), NULL));
    instant finished_at = json_time(json_at(json, "finishedAt"));
    if (name && !text_equal(name, json_string(json_at(object, "metadata", "name"), NULL)))
        return true;
    if (!name || finished_at <= 0 || (phase != TASK_SUCCEEDED && phase != TASK_FAILED) ||
        strlen(json_string(json_at(json, "reason"), "")) > REASON_LIMIT)
        return error_set(error, "the annotation " ANNOTATION_OUTCOME " is malformed, so the Task may have run before");
    *outcome = (struct task_outcome){
        .finished_at = finished_at,
        .succeeded = phase == TASK_SUCCEEDED,
        .reason = json_copy_string(json_at(json, "reason")),
        .attempts = json_int(json_at(json, "attempts"), 0),
        .exited = json_at(json, "exitCode") != NULL,
        .exit_code = json_int(json_at(json, "exitCode"), 0),
        .http_status = json_int(json_at(json, "httpStatus"), 0),
    };
    return true;
}

void task_outcome_describe(const struct task_outcome *outcome, cJSON *json)
{
    json_set_integer(json, "attempts", outcome->attempts);
    if (outcome->exited)
        json_set_integer(json, "exitCode", outcome->exit_code);
    if (outcome->http_status)
        json_set_integer(json, "httpStatus", outcome->http_status);
}

cJSON *task_outcome_patch(const struct task_outcome *outcome, const char *name)
{
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    json_set_string(json, "name", name);
    json_set_string(json, "phase", task_phase_name(outcome->succeeded ? TASK_SUCCEEDED : TASK_FAILED));
    if (outcome->reason && strlen(outcome->reason) <= REASON_LIMIT)
        json_set_string(json, "reason", outcome->reason);
    json_set_time(json, "finishedAt", outcome->finished_at);
    task_outcome_describe(outcome, json);
    AUTO_FREE char *text = json_print(json);
    cJSON *patch = cJSON_CreateObject();
    json_set_string(json_member(json_member(patch, "metadata"), "annotations"), ANNOTATION_OUTCOME, text);
    return patch;
}

void task_outcome_destroy(struct task_outcome *outcome)
{
    free(outcome->reason);
}
