/* What the progress requester does next: a pure function of its readers and of what is already under way. */
#pragma once

#include "base/clock.h"

#define PROGRESS_PERIOD 100
/* A requested bookmark takes at most 1.4 s, so by now it has come and was too old. */
#define PROGRESS_AUDIT_AFTER (2 * SECOND)

/* Instants are monotonic, and 0 where there is no such reader. */
struct progress_view {
    instant now;
    instant paused_until; /* the end of the current period, or of a backoff */
    bool relisting;

    /* The longest waiting reader in each state. */
    instant unprobed_since;  /* needs a LIST that begins after its arrival */
    instant own_write_since; /* the same, but the watch is expected to serve it first */
    instant behind_since;    /* has a target that the store has not reached */
    bool probe_wanted;       /* a reader waits for the probe that is under way */

    bool probing, watching, auditing;
    instant audited_at;
};

enum progress_order { PROGRESS_LEAVE, PROGRESS_START, PROGRESS_STOP };

struct progress_plan {
    enum progress_order probe; /* step 1: a small page of metadata */
    enum progress_order watch; /* step 2: a short watch, for its bookmark */
    enum progress_order audit; /* step 3: all metadata */
    instant wake_at;           /* 0 for no timer */
};

struct progress_plan progress_decide(const struct progress_view *view);
