#include "api/cycle.h"

#include "api/names.h"
#include "base/text.h"

static const char *const mode_names[] = {"Standalone", "Broadcast", "Sharding", "MapReduce"};

cJSON *cycle_day_json(const struct cycle_day *day)
{
    struct time_text date = time_format(day->day * DAY);
    date.text[strcspn(date.text, "T")] = '\0';
    cJSON *json = cJSON_CreateObject();
    json_set_string(json, "date", date.text);
    json_set_integer(json, "total", day->succeeded + day->failed);
    json_set_integer(json, "succeeded", day->succeeded);
    json_set_integer(json, "failed", day->failed);
    json_set_integer(json, "calls", day->calls);
    return json;
}

static struct cycle_day decode_day(const cJSON *json)
{
    AUTO_FREE char *text = text_format("%sT00:00:00Z", json_string(json_at(json, "date"), ""));
    instant midnight = 0;
    time_parse(text, &midnight);
    return (struct cycle_day){
        .day = midnight / DAY,
        .succeeded = json_integer(json_at(json, "succeeded"), 0),
        .failed = json_integer(json_at(json, "failed"), 0),
        .calls = json_integer(json_at(json, "calls"), 0),
    };
}

static void decode_status(struct cycle_status *status, const cJSON *object)
{
    const cJSON *json = json_at(object, "status");
    status->observed_generation = json_integer(json_at(json, "observedGeneration"), 0);
    status->serial = json_integer(json_at(json, "serial"), 0);
    status->reserved_serial = json_integer(json_at(json, "reservedSerial"), 0);
    json_duration(json_at(json, "callTimeout"), &status->call_timeout);
    status->last_success = json_time(json_at(json, "lastSuccessTime"));
    status->today = decode_day(json_at(json, "today"));
    status->yesterday = decode_day(json_at(json, "yesterday"));
    if (json_first(json_at(json, "history")))
        status->history = json_print(json_at(json, "history"));
    condition_decode(&status->running, object, "Running");
    condition_decode(&status->succeeding, object, "Succeeding");
}

static struct cycle_hook decode_hook(const cJSON *json, const char *job_handler)
{
    return (struct cycle_hook){json != NULL, text_copy(json_string(json_at(json, "handler"), job_handler))};
}

static void decode_shards(struct cycle_job *job, const cJSON *shards)
{
    if (!json_first(shards))
        return;
    job->shards = memory_new_array(struct buffer, (size_t)cJSON_GetArraySize(shards));
    json_for_each(shard, shards) {
        struct buffer *payload = &job->shards[job->shard_count++];
        if (!json_at(shard, "payload"))
            continue;
        buffer_reserve(payload, 1);
        json_bytes(json_at(shard, "payload"), payload);
    }
}

static bool decode_mode(struct cycle_job *job, const char *name, struct error *error)
{
    for (size_t i = 0; i < ARRAY_LENGTH(mode_names); i++) {
        if (text_equal(name, mode_names[i])) {
            job->mode = (enum cycle_mode)i;
            return true;
        }
    }
    return error_set(error, "spec.mode: %s is not a mode", name);
}

static bool decode(struct object *object, const cJSON *json, struct error *error)
{
    struct cycle_job *job = (struct cycle_job *)object;
    const cJSON *spec = json_at(json, "spec");
    decode_status(&job->status, json);
    job->suspend = json_is_true(json_at(spec, "suspend"));
    job->pool_key = text_copy(object_key(object->namespace, json_string(json_at(spec, "pool"), "")).text);
    if (!work_order_decode(&job->order, spec, error) || !work_duration_decode(spec, "delay", &job->delay, error) ||
        !decode_mode(job, json_string(json_at(spec, "mode"), mode_names[0]), error))
        return false;
    job->pre = decode_hook(json_at(spec, "pre"), job->order.handler);
    job->post = decode_hook(json_at(spec, "post"), job->order.handler);
    decode_shards(job, json_at(spec, "shards"));
    return job->delay > 0 || error_set(error, "spec.delay must be at least 1ms");
}

static void destroy(struct object *object)
{
    struct cycle_job *job = (struct cycle_job *)object;
    free(job->pool_key);
    work_order_destroy(&job->order);
    for (size_t i = 0; i < job->shard_count; i++)
        buffer_free(&job->shards[i]);
    free(job->shards);
    free(job->pre.handler);
    free(job->post.handler);
    free(job->status.history);
    condition_destroy(&job->status.running);
    condition_destroy(&job->status.succeeding);
}

const struct object_type cycle_type = {
    BERTH_API_VERSION, "CycleJob", "cyclejobs", sizeof(struct cycle_job), decode, destroy,
};
