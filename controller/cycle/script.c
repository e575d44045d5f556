/* Walks a cycle's steps, and gathers the outcomes that later steps are told. */
#include "controller/cycle/script.h"

#include "base/text.h"

#define EXCERPT_LIMIT 200

void script_fail(struct script *script, const char *reason, const char *format, ...)
{
    if (script->record.reason)
        return;
    struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    script->record.reason = reason;
    script->record.message = buffer_take(&message);
}

static size_t calls_in(const struct script *script, enum cycle_step step)
{
    bool map_reduce = script->job->mode == CYCLE_MAP_REDUCE;
    const size_t counts[] = {[STEP_PRE] = script->job->pre.present,
                             [STEP_MAP] = map_reduce,
                             [STEP_RUN] = script->run_count,
                             [STEP_REDUCE] = map_reduce,
                             [STEP_POST] = script->job->post.present};
    return counts[step];
}

static bool reduce_wants(const struct script *script)
{
    return script->step == STEP_RUN && script->job->mode == CYCLE_MAP_REDUCE;
}

static bool post_wants(const struct script *script)
{
    return script->step < STEP_POST && script->job->post.present;
}

/* Ends the array that reduce or post is told. */
static void close_array(struct buffer *array)
{
    buffer_append_text(array, array->length ? "]" : "[]");
}

static void enter(struct script *script, enum cycle_step step)
{
    while (step < STEP_COUNT && !calls_in(script, step))
        step++;
    script->step = step;
    script->call_count = step < STEP_COUNT ? calls_in(script, step) : 0;
    script->step_calls_done = 0;
    if (reduce_wants(script) || post_wants(script))
        script->outcomes = memory_new_array(char *, script->call_count);
    if (step == STEP_REDUCE || step == STEP_POST)
        close_array(step == STEP_REDUCE ? &script->told_reduce : &script->told_post);
}

void script_begin(struct script *script, const struct cycle_job *job, size_t instances)
{
    const size_t run_counts[] = {[CYCLE_STANDALONE] = 1,
                                 [CYCLE_BROADCAST] = instances,
                                 [CYCLE_SHARDING] = job->shard_count,
                                 [CYCLE_MAP_REDUCE] = 0};
    *script = (struct script){.job = job, .run_count = run_counts[job->mode]};
    enter(script, STEP_PRE);
}

static void add_to_array(struct buffer *array, const char *json)
{
    buffer_append_text(array, array->length ? "," : "[");
    buffer_append_text(array, json);
}

static void pass_on_outcomes(struct script *script)
{
    for (size_t i = 0; script->outcomes && i < script->call_count; i++) {
        AUTO_FREE char *outcome = script->outcomes[i];
        if (outcome && reduce_wants(script))
            add_to_array(&script->told_reduce, outcome);
        if (outcome && post_wants(script))
            add_to_array(&script->told_post, outcome);
    }
    free(script->outcomes);
    script->outcomes = NULL;
}

void script_advance(struct script *script)
{
    pass_on_outcomes(script);
    bool cannot_go_on = (script->record.reason && script->step < STEP_RUN) || script->outcomes_size > OUTCOMES_LIMIT;
    enter(script, cannot_go_on && script->step < STEP_POST ? STEP_POST : script->step + 1);
}

void script_destroy(struct script *script)
{
    pass_on_outcomes(script);
    for (size_t i = 0; script->items && i < script->run_count; i++)
        buffer_free(&script->items[i]);
    free(script->items);
    buffer_free(&script->told_reduce);
    buffer_free(&script->told_post);
    cycle_record_destroy(&script->record);
}

int script_calls_to_do(const struct script *script)
{
    size_t count = script->call_count - script->step_calls_done;
    for (enum cycle_step step = script->step + 1; step < STEP_COUNT; step++)
        count += calls_in(script, step);
    return (int)count;
}

const char *script_handler(const struct script *script)
{
    const struct cycle_job *job = script->job;
    return script->step == STEP_PRE    ? job->pre.handler
           : script->step == STEP_POST ? job->post.handler
                                       : job->order.handler;
}

static bool has_shards(const struct script *script)
{
    return script->step == STEP_RUN && (script->job->mode == CYCLE_SHARDING || script->job->mode == CYCLE_MAP_REDUCE);
}

static const struct buffer *payload_of(const struct script *script, size_t index)
{
    const struct cycle_job *job = script->job;
    if (script->step >= STEP_REDUCE)
        return script->step == STEP_REDUCE ? &script->told_reduce : &script->told_post;
    if (!has_shards(script))
        return &job->order.payload;
    if (job->mode == CYCLE_MAP_REDUCE)
        return &script->items[index];
    return job->shards[index].data ? &job->shards[index] : &job->order.payload;
}

void script_prepare(const struct script *script, size_t index, struct call_request *request)
{
    request->facts.step = cycle_step_name(script->step);
    request->facts.shard = (int)index;
    request->facts.shards = has_shards(script) ? (int)script->call_count : 0;
    request->payload = buffer_slice(payload_of(script, index));
    request->payload_is_json = script->step >= STEP_REDUCE;
    request->args = script->step == STEP_PRE || script->step == STEP_POST ? NULL : script->job->order.args;
    request->output_limit = script->step == STEP_MAP ? MAP_OUTPUT_LIMIT : 0;
}

static bool read_items(struct script *script, const struct output *output, struct error *error)
{
    if (output_truncated(output))
        return error_set(error, "the answer is longer than %zu bytes", MAP_OUTPUT_LIMIT);
    AUTO_JSON cJSON *answer = utf8_valid(output_bytes(output)) ? json_parse(output_bytes(output)) : NULL;
    if (!cJSON_IsArray(answer))
        return error_set(error, "the answer is not %s", answer ? "a JSON array" : "valid JSON");
    size_t count = 0;
    json_for_each(item, answer) {
        if (!cJSON_IsString(item))
            return error_set(error, "item %zu of the answer is not a string", count);
        count++;
    }
    if (count > MAP_ITEM_LIMIT)
        return error_set(error, "the answer has %zu items, more than the limit of %d", count, MAP_ITEM_LIMIT);
    script->items = memory_new_array(struct buffer, count + 1);
    json_for_each(item, answer)
        json_bytes(item, &script->items[script->run_count++]);
    return true;
}

/* `reason` and `message` are NULL after a success. */
struct call_ending {
    const char *instance, *reason, *message;
};

static void keep_outcome(struct script *script, size_t index, struct call_ending ending,
                         const struct call_result *result)
{
    AUTO_JSON cJSON *json = cJSON_CreateObject();
    json_set_string(json, "step", cycle_step_name(script->step));
    if (has_shards(script))
        json_set_integer(json, "shard", (int64_t)index);
    if (ending.instance)
        json_set_string(json, "instance", ending.instance);
    json_set(json, "success", cJSON_CreateBool(!ending.reason));
    if (ending.reason) {
        json_set_string(json, "reason", ending.reason);
        json_set_string(json, "message", ending.message);
    }
    if (script->outcomes_size > OUTCOMES_LIMIT)
        json_set(json, "resultTruncated", cJSON_CreateTrue());
    else if (result->output)
        call_describe(result, json);
    script->outcomes[index] = json_print(json);
    script->outcomes_size += strlen(script->outcomes[index]);
    if (script->outcomes_size > OUTCOMES_LIMIT)
        script_fail(script, "OutcomesTooLarge", "the outcomes of the calls are longer than %zu bytes", OUTCOMES_LIMIT);
}

static void note_failure(struct script *script, struct call_ending ending, const struct call_result *result)
{
    bool truncated;
    const struct output *said = result->errors && result->errors->total ? result->errors : result->output;
    AUTO_FREE char *excerpt = said && said->total ? output_text(said, EXCERPT_LIMIT, &truncated) : NULL;
    script_fail(script, ending.reason, "%s%s%s: %s%s%s", cycle_step_name(script->step), ending.instance ? " on " : "",
                ending.instance ? ending.instance : "", ending.message, excerpt ? ": " : "", excerpt ? excerpt : "");
}

void script_note(struct script *script, size_t index, const char *instance, const struct call_result *result,
                 const char *reason)
{
    struct call_ending ending = {.instance = instance};
    struct error error;
    if (result->outcome != CALL_SUCCEEDED)
        ending =
            (struct call_ending){instance, reason ? reason : call_outcome_reason(result->outcome), result->message};
    else if (script->step == STEP_MAP && !read_items(script, result->output, &error))
        ending = (struct call_ending){instance, "BadMapAnswer", error.message};
    script->calls_done++;
    script->step_calls_done++;
    if (ending.reason) {
        script->record.steps[script->step].failed++;
        note_failure(script, ending, result);
    } else {
        script->record.steps[script->step].succeeded++;
    }
    if (script->outcomes)
        keep_outcome(script, index, ending, result);
}
