#include "api/attempt_note.h"

#include "base/text.h"

#define LOCATION_LIMIT 2048

cJSON *attempt_note_encode(const struct attempt_note *note)
{
    cJSON *json = cJSON_CreateObject();
    json_set_string(json, "task", note->task);
    json_set_string(json, "uid", note->task_uid);
    json_set_string(json, "handler", note->handler);
    json_set_integer(json, "attempt", note->attempt);
    json_set_time(json, "startedAt", note->started_at);
    if (note->key) {
        json_set_string(json, "key", note->key);
        json_set_integer(json, "epoch", note->epoch);
    }
    if (note->location)
        json_set_string(json, "location", note->location);
    return json;
}

bool attempt_location_valid(const char *location)
{
    return location[0] == '/' && location[1] != '/' && strlen(location) <= LOCATION_LIMIT &&
           text_is_printable(location);
}

bool attempt_note_decode(struct attempt_note *note, const cJSON *json)
{
    *note = (struct attempt_note){
        .task = json_string(json_at(json, "task"), NULL),
        .task_uid = json_string(json_at(json, "uid"), NULL),
        .handler = json_string(json_at(json, "handler"), NULL),
        .key = json_string(json_at(json, "key"), NULL),
        .location = json_string(json_at(json, "location"), NULL),
        .attempt = json_int(json_at(json, "attempt"), 0),
        .epoch = json_integer(json_at(json, "epoch"), 0),
        .started_at = json_time(json_at(json, "startedAt")),
    };
    return note->task && note->handler && note->started_at > 0 && text_is_dns_label(slice_of(note->task_uid)) &&
           (!note->location || attempt_location_valid(note->location));
}
