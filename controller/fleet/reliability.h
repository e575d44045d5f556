/*
 * Tells an instance that fails where others succeed from work that would fail anywhere. Pure; times are monotonic.
 *
 * Only the first try of a key or Task counts against an instance. A run of such failures is weighed by how often the
 * pool's other instances fail. An unlikely run earns a rest. A very unlikely one condemns the instance, but only if it
 * went on while others succeeded, and if it either outlasted a rest or its work then succeeded elsewhere.
 */
#pragma once

#include "base/time.h"

struct outcome_counts {
    int64_t successes, failures;
};

/* Zeroed, it has seen nothing. */
struct reliability {
    struct outcome_counts own;

    /* Since its last success. */
    struct outcome_counts others_before;
    int failures, failed_retries;
    int succeeded_elsewhere; /* of those failures */
    int rests;
    bool failed_beside_success, failed_after_rest;
    instant rests_until;
};

/* `pool` holds the counts of all the pool's instances, and is updated too. */
void reliability_note_success(struct reliability *reliability, struct outcome_counts *pool);
/* `can_rest`: another instance could take its work meanwhile. */
void reliability_note_failure(struct reliability *reliability, struct outcome_counts *pool, bool first_try,
                              bool can_rest, instant now);
/* Work that failed here has succeeded on another instance. */
void reliability_note_success_elsewhere(struct reliability *reliability);
bool reliability_condemns(const struct reliability *reliability, const struct outcome_counts *pool);
