/* The phases of a Task, and their names in its status and in its annotation. */
#pragma once

enum task_phase { TASK_QUEUED, TASK_RUNNING, TASK_SUCCEEDED, TASK_FAILED };

const char *task_phase_name(enum task_phase phase);
/* TASK_QUEUED for NULL, and for a name that it does not know. */
enum task_phase task_phase_named(const char *name);
