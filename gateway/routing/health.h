/*
 * Judges whether an instance fails where others succeed. Pure.
 *
 * A failure is a connection that could not be made, or that ended before any answer. Any HTTP answer clears the
 * instance's record. A few failures in a row make it a suspect, which is cheap to get wrong. Calling it failing has it
 * replaced, so that takes all of these:
 *
 * - It has failed again after each of several rests, and other instances answered during each.
 * - Those others hardly failed meanwhile, so the traffic is not to blame.
 * - Its failures cannot be put down to one bad path: they had several paths, or none reached it, or one was of a
 *   request that has had an answer before.
 * - In a pool with keys, they were of several keys.
 * - If it hangs up on requests, it serves no long-lived one: one client's requests must not end those of others.
 */
#pragma once

#include "base/slice.h"
#include "base/time.h"

#define HEALTH_SEVERAL 3

/* Hashes that tell requests apart. */
struct fingerprint {
    uint32_t path;
    uint32_t request; /* method, path and query */
};

struct fingerprint fingerprint_of(struct slice method, struct slice path, struct slice query);

/* What a pool's instances share. It starts zeroed, as does an instance's. */
struct pool_health {
    uint64_t answers;
    uint64_t failures;     /* of instances that were no suspects */
    uint32_t answered[64]; /* some of the latest requests that had an answer */
};

struct distinct_hashes {
    uint32_t values[HEALTH_SEVERAL];
    int count;
};

struct health {
    int failures, strikes;
    struct distinct_hashes keys, paths;
    uint64_t answers_before, failures_before; /* the pool's, when it became a suspect */
    uint64_t answers_at_strike;
    instant rests_until;
    bool not_the_path;
    bool failing;
};

struct health_failure {
    const char *key;                   /* NULL in a pool without keys */
    const struct fingerprint *request; /* NULL if the connection could not be made */
    bool serves_long_lived;            /* long-lived requests are open there all the while */
};

void health_note_answer(struct health *health, struct pool_health *pool, const struct fingerprint *request);
void health_note_failure(struct health *health, struct pool_health *pool, struct health_failure failure, instant now);
/* How long a suspect is passed over between two trials. */
duration health_rest(const struct health *health);

static inline bool health_is_suspect(const struct health *health)
{
    return health->failures >= HEALTH_SEVERAL;
}
