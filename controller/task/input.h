/*
 * Fetches a Task's payload and arguments, where they are too large for the cache.
 *
 * Each pool may have a few inputs being fetched or held at a time. Its others wait in order, so that many free slots
 * do not become as many payloads in memory, and no pool waits for another.
 */
#pragma once

#include "api/task.h"
#include "controller/runtime/runtime.h"

struct task_input;
struct task_inputs;

struct task_inputs *task_inputs_new(const struct runtime *runtime);
/* Every input must have been freed. */
void task_inputs_free(struct task_inputs *inputs);

/* `done` runs once, from the loop, unless the input is freed first. `failure` is NULL if the Task was fetched. */
struct task_input *task_input_fetch(struct task_inputs *inputs, const struct task *task, const struct pool *pool,
                                    void (*done)(void *context, const char *failure), void *context);
/* The whole Task as it was when it was fetched, or NULL before that. */
const struct task *task_input_get(const struct task_input *input);
/* Lets the pool's next input be fetched. Takes NULL. */
void task_input_free(struct task_input *input);
