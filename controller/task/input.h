/*
 * Fetches a Task's payload and arguments, where they are too large for the cache.
 *
 * Each pool may have a few inputs being fetched or held at a time. Its others wait in order, so that many free slots
 * do not become as many payloads in memory, and no pool waits for another.
 */
#pragma once

#include "api/task.h"
#include "controller/runtime/runtime.h"

struct input;

/* Zeroed but for `term`. It holds no memory while there is no input. */
struct inputs {
    const struct runtime *runtime;
    struct map pools;
};

/* `done` runs once, from the loop, unless the input is freed first. `failure` is NULL if the Task was fetched. */
struct input *input_fetch(struct inputs *inputs, const struct task *task, const struct pool *pool,
                          void (*done)(void *context, const char *failure), void *context);
/* The whole Task as it was when it was fetched, or NULL before that. */
const struct task *input_task(const struct input *input);
/* Lets the pool's next input be fetched. Takes NULL. */
void input_free(struct input *input);
