/*
 * The course of one cycle: which calls each step makes, and with which payloads. It does no I/O.
 *
 * Report every call of the current step with script_note, in any order, and then move on with script_advance.
 */
#pragma once

#include "controller/cycle/tally.h"
#include "controller/handler/call.h"

#define MAP_ITEM_LIMIT 10000
#define MAP_OUTPUT_LIMIT ((size_t)4 * 1024 * 1024)
#define OUTCOMES_LIMIT ((size_t)8 * 1024 * 1024)

struct script {
    const struct cycle_job *job;
    enum cycle_step step;               /* STEP_COUNT at the end */
    size_t call_count, step_calls_done; /* of this step */
    int calls_done;
    struct cycle_record record;

    size_t run_count;
    struct buffer *items; /* map's answer */
    char **outcomes;      /* this step's, as JSON, if a later step wants them */
    size_t outcomes_size;
    struct buffer told_reduce, told_post;
};

/* `instances` is how many a Broadcast reaches. Borrows the job. */
void script_begin(struct script *script, const struct cycle_job *job, size_t instances);
void script_destroy(struct script *script);
/* NULL for the pool's first. */
const char *script_handler(const struct script *script);
/* Fills in the step, shard, payload, arguments and output limit of this step's call `index`. */
void script_prepare(const struct script *script, size_t index, struct call_request *request);
/* `result->output` may be NULL, and so may the instance. `reason` replaces the outcome's own if it is set. */
void script_note(struct script *script, size_t index, const char *instance, const struct call_result *result,
                 const char *reason);
void script_advance(struct script *script);
/* Only the first failure is kept. `reason` is a literal. */
PRINTF_LIKE(3) void script_fail(struct script *script, const char *reason, const char *format, ...);
/* As far as they are known. */
int script_calls_to_do(const struct script *script);
