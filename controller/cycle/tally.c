/* Counts a job's cycles by day, and keeps the last ten. */
#include "controller/cycle/tally.h"

const char *cycle_step_name(enum cycle_step step)
{
    static const char *const names[] = {"pre", "map", "run", "reduce", "post"};
    return names[step];
}

void cycle_record_destroy(struct cycle_record *record)
{
    for (size_t i = 0; i < record->instance_count; i++)
        free(record->instances[i].name);
    free(record->instances);
    free(record->message);
}

void tally_init(struct tally *tally, const struct cycle_status *reported)
{
    *tally = (struct tally){.today = reported->today,
                            .yesterday = reported->yesterday,
                            .last_success = reported->last_success,
                            .inherited = json_parse(slice_of(reported->history))};
    const cJSON *last = json_first(tally->inherited);
    duration length = 0;
    json_duration(json_at(last, "duration"), &length);
    tally->last_end = last ? json_time(json_at(last, "startedAt")) + length : 0;
}

void tally_destroy(struct tally *tally)
{
    for (size_t i = 0; i < HISTORY_LENGTH; i++)
        cycle_record_destroy(&tally->records[i]);
    cJSON_Delete(tally->inherited);
}

void tally_roll(struct tally *tally, instant now)
{
    int64_t day = now / DAY;
    if (day <= tally->today.day)
        return;
    tally->yesterday = tally->today.day == day - 1 ? tally->today : (struct cycle_day){.day = day - 1};
    tally->today = (struct cycle_day){.day = day};
}

void tally_add(struct tally *tally, struct cycle_record record)
{
    tally->last_end = record.started_at + record.length;
    tally_roll(tally, tally->last_end);
    tally->today.calls += record.calls;
    if (record.reason) {
        tally->today.failed++;
    } else {
        tally->today.succeeded++;
        tally->last_success = tally->last_end;
    }
    struct cycle_record *place = &tally->records[tally->added++ % HISTORY_LENGTH];
    cycle_record_destroy(place);
    *place = record;
}

const struct cycle_record *tally_last(const struct tally *tally)
{
    return tally->added ? &tally->records[(tally->added - 1) % HISTORY_LENGTH] : NULL;
}

static void append_count(cJSON *counts, const char *name, struct call_count count)
{
    if (!count.succeeded && !count.failed)
        return;
    cJSON *json = json_append_object(counts);
    json_set_string(json, "name", name);
    json_set_integer(json, "succeeded", count.succeeded);
    json_set_integer(json, "failed", count.failed);
}

static void append_record(cJSON *history, const struct cycle_record *record)
{
    cJSON *json = json_append_object(history);
    json_set_integer(json, "serial", record->serial);
    json_set_time(json, "startedAt", record->started_at);
    json_set_string(json, "duration", duration_format(record->length).text);
    json_set(json, "success", cJSON_CreateBool(!record->reason));
    if (record->reason) {
        json_set_string(json, "reason", record->reason);
        json_set_string(json, "message", record->message);
    }
    cJSON *steps = cJSON_AddArrayToObject(json, "steps");
    for (enum cycle_step step = 0; step < STEP_COUNT; step++)
        append_count(steps, cycle_step_name(step), record->steps[step]);
    cJSON *instances = cJSON_AddArrayToObject(json, "instances");
    for (size_t i = 0; i < record->instance_count; i++)
        append_count(instances, record->instances[i].name, record->instances[i].count);
}

void tally_encode(const struct tally *tally, cJSON *status)
{
    json_set(status, "today", cycle_day_json(&tally->today));
    json_set(status, "yesterday", cycle_day_json(&tally->yesterday));
    json_set_time(status, "lastSuccessTime", tally->last_success);
    cJSON *history = cJSON_AddArrayToObject(status, "history");
    size_t count = 0;
    for (; count < MIN(tally->added, HISTORY_LENGTH); count++)
        append_record(history, &tally->records[(tally->added - 1 - count) % HISTORY_LENGTH]);
    for (const cJSON *older = json_first(tally->inherited); older && count++ < HISTORY_LENGTH; older = older->next)
        cJSON_AddItemToArray(history, cJSON_Duplicate(older, true));
}
