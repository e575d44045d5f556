/* What a Pool's status should say. Pure. */
#pragma once

#include "api/pod.h"
#include "controller/pool/plan.h"

/* Borrows its strings. */
struct pool_summary {
    struct pool_counts counts;
    struct pool_waiting waiting;
    double load;
    const char *revision, *ready_revision;
    instant rollout_started_at, rollout_stepped_at;
    struct condition ready, available, progressing, rolled_out;
    struct condition disruption_ready; /* left out if it has no reason */
    duration stalls_in;                /* until the rollout passes its progressDeadline, or NEVER */
};

extern const struct cause status_pool_full;

/* Fills the conditions of a summary whose other fields are set. `problem` is NULL if there is none. */
void status_judge(struct pool_summary *summary, const struct pool_view *view, const struct plan *plan,
                  const struct cause *problem);
/* For a Pool that does not decode: all stays as it is, and Ready says why. */
struct pool_summary status_of_invalid(const struct pool *pool);

enum status_change { STATUS_SAME, STATUS_LOAD, STATUS_WAITING, STATUS_COUNTS, STATUS_CONDITIONS };

/* The weightiest way in which the summary differs from what the Pool says. */
enum status_change status_compare(const struct pool *pool, const struct pool_summary *summary);
cJSON *status_json(const struct pool *pool, const struct pool_summary *summary, instant wall);
