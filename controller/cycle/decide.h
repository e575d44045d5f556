/* What to do next about one CycleJob. Pure: instants are monotonic. */
#pragma once

#include "api/cycle.h"

#define REPORT_PERIOD (10 * SECOND)

/*
 * What the status must say before a cycle may start, so that the next leader can go on above its serial, and wait out
 * its calls. Zero for `call_timeout` says that no call can be in flight.
 */
struct permit {
    int64_t serial;
    duration call_timeout;
};

struct cycle_view {
    const struct cycle_job *job;
    const struct cause *obstacle; /* if it has no pool, handler or worker; else NULL */
    duration call_timeout;        /* the longest of its handlers' */
    int64_t serial;               /* the highest that may have been used */
    instant ended_at;             /* its last cycle; 0 if it has had none */
    instant waits_until;          /* for an earlier leader's calls; 0 if there can be none */
    instant report_at;            /* when the next regular report is due, or NEVER */
    instant write_allowed_at;     /* after a refusal */
    bool running, ending;
    bool unreported;
    const struct permit *writing; /* what a report in flight says, or NULL */
};

struct cycle_plan {
    bool start, stop, report;
    struct condition running;              /* the condition Running */
    struct permit permit;                  /* for the report */
    instant next_cycle_at, next_report_at; /* NEVER for no timer */
};

struct cycle_plan cycle_decide(const struct cycle_view *view, instant now);

/* Whether the pool can run the job at all. If so, sets the longest that one of its calls can last. */
struct cause *cycle_check(const struct cycle_job *job, const struct pool *pool, duration *call_timeout);
duration cycle_call_timeout(const struct cycle_job *job, const struct handler *handler);

static inline bool cycle_is_unwanted(const struct cycle_job *job)
{
    return job->suspend || job->object.deleting;
}
