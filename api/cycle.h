/* A CycleJob. If `object.error` is set, only `object`, `suspend` and `status` can be relied on. */
#pragma once

#include "api/work.h"

enum cycle_mode { CYCLE_STANDALONE, CYCLE_BROADCAST, CYCLE_SHARDING, CYCLE_MAP_REDUCE };

/* `pre` or `post`. */
struct cycle_hook {
    bool present;
    char *handler; /* the job's if it names none */
};

struct cycle_day {
    int64_t day; /* since 1970, in UTC */
    int64_t succeeded, failed, calls;
};

struct cycle_status {
    int64_t observed_generation, serial, reserved_serial;
    duration call_timeout;
    instant last_success;
    struct cycle_day today, yesterday;
    char *history; /* a JSON array, or NULL */
    struct condition running, succeeding;
};

struct cycle_job {
    struct object object;
    char *pool_key; /* namespace/name */
    struct work_order order;
    enum cycle_mode mode;
    duration delay;
    struct buffer *shards; /* their payloads; one without `data` has the job's */
    size_t shard_count;
    struct cycle_hook pre, post;
    bool suspend;
    struct cycle_status status;
};

extern const struct object_type cycle_type;

#define DAY (24 * HOUR)

cJSON *cycle_day_json(const struct cycle_day *day);
