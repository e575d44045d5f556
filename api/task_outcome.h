/* How a Task ended, as an annotation of it says. Backups keep annotations, and drop the status. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct task_outcome {
    instant finished_at; /* 0 if there is no outcome */
    bool succeeded;
    char *reason; /* or NULL */
    int attempts;
    bool exited;
    int exit_code;
    int http_status; /* or 0 */
};

/*
 * Leaves `outcome` zeroed unless the object has the annotation and that names it: a copy under another name is a new
 * Task. Fails if the annotation is malformed.
 */
bool task_outcome_decode(struct task_outcome *outcome, const cJSON *object, struct error *error);
/* A merge patch that sets the annotation on the Task of this name. */
cJSON *task_outcome_patch(const struct task_outcome *outcome, const char *name);
/* Sets attempts, exitCode and httpStatus as far as they apply. A status has the same members. */
void task_outcome_describe(const struct task_outcome *outcome, cJSON *json);
void task_outcome_destroy(struct task_outcome *outcome);
