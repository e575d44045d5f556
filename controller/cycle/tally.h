/* A job's counters and its last cycles. Pure: times are on the wall clock, and are passed in. */
#pragma once

#include "api/cycle.h"

#define HISTORY_LENGTH 10
#define RECORD_INSTANCE_LIMIT 32

enum cycle_step { STEP_PRE, STEP_MAP, STEP_RUN, STEP_REDUCE, STEP_POST, STEP_COUNT };

const char *cycle_step_name(enum cycle_step step);

struct call_count {
    int succeeded, failed;
};

struct instance_count {
    char *name;
    struct call_count count;
};

/* One cycle that has ended. A zeroed one may be destroyed. */
struct cycle_record {
    int64_t serial;
    instant started_at;
    duration length;
    const char *reason; /* of its first failure, a literal; NULL if it succeeded */
    char *message;
    int calls; /* that reached an instance, or may have */
    struct call_count steps[STEP_COUNT];
    struct instance_count *instances;
    size_t instance_count;
};

void cycle_record_destroy(struct cycle_record *record);

struct tally {
    struct cycle_day today, yesterday;
    instant last_success, last_end;
    struct cycle_record records[HISTORY_LENGTH]; /* a ring */
    size_t added;
    cJSON *inherited; /* the history that an earlier leader reported */
};

void tally_init(struct tally *tally, const struct cycle_status *reported);
void tally_destroy(struct tally *tally);
/* Moves the counters on to the UTC day of `now`. A clock that steps back moves nothing. */
void tally_roll(struct tally *tally, instant now);
/* Takes the record over, and counts it on the day that it ended. */
void tally_add(struct tally *tally, struct cycle_record record);
/* NULL if none has been added. */
const struct cycle_record *tally_last(const struct tally *tally);
/* Sets today, yesterday, lastSuccessTime and history. */
void tally_encode(const struct tally *tally, cJSON *status);
