/* What a Pod records about an attempt that runs in it: enough to stop the attempt once its Task is gone. */
#pragma once

#include "base/json.h"

/* Borrows its strings. */
struct attempt_note {
    const char *task, *task_uid, *handler;
    const char *key;      /* or NULL */
    const char *location; /* from a 202, or NULL */
    int attempt;
    int64_t epoch;
    instant started_at;
};

cJSON *attempt_note_encode(const struct attempt_note *note);
/* Fails on a note that Berth cannot have written: its parts end up in file names and request lines. */
bool attempt_note_decode(struct attempt_note *note, const cJSON *json);
/* Whether the Location of a 202 is a path that Berth will follow. */
bool attempt_location_valid(const char *location);
