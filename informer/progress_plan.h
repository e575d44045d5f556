/* What the progress requester does next: a pure function of the waits and of what is already under way. */
#pragma once

#include "base/time.h"

#define PROGRESS_PERIOD 100
/* A requested bookmark takes at most 1.4 s. A wait that is still behind after this needs more than a bookmark. */
#define PROGRESS_AUDIT_AFTER (2 * SECOND)
/*
 * To answer a list with a label selector, the server may read every object of the kind. Among many unrelated ones that
 * is the last resort, after etcd's own progress report has had time to come: kubeadm asks for one every 5 s.
 */
#define PROGRESS_CROWDED_AUDIT_AFTER (7 * SECOND)
#define PROGRESS_RECOUNT_AFTER (10 * SECOND)

/* Instants are monotonic, and 0 where there is no such wait. */
struct progress_view {
    instant now;
    instant paused_until; /* the end of the current period, or of a backoff */
    bool relisting;

    instant unprobed_since, own_write_since, behind_since, unserved_since; /* as in waiters.h */

    bool probing, watching, auditing;
    bool bookmarked; /* the watch has brought its one bookmark */
    instant audited_at;

    bool selective;     /* the informer has a label selector */
    bool crowded;       /* the selector passed over many objects at the last count */
    instant counted_at; /* 0 for never */
};

enum progress_probe {
    PROGRESS_PROBE_PAGE,    /* the first page of the collection, which may show that the store is current */
    PROGRESS_PROBE_COUNT,   /* one object without the selector, and how many more there are */
    PROGRESS_PROBE_VERSION, /* one name, only for the list's version */
};

enum progress_order { PROGRESS_LEAVE, PROGRESS_START, PROGRESS_STOP };

struct progress_plan {
    enum progress_order probe; /* step 1: a small page of metadata */
    enum progress_order watch; /* step 2: a short watch, for its bookmark */
    enum progress_order audit; /* step 3: all metadata */
    instant wake_at;           /* 0 for no timer */
};

struct progress_plan progress_decide(const struct progress_view *view);
enum progress_probe progress_choose_probe(const struct progress_view *view);
