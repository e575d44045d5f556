/*
 * The progress requester: while readers wait, it makes the store advance or proves that it need not. plan.h decides
 * when; this carries out the steps. Without readers it has no timer and sends nothing.
 */
#pragma once

#include "base/metrics.h"
#include "informer/plan.h"
#include "informer/source.h"

/* A metadata LIST that is compared with the store as it arrives. */
struct comparison {
    struct listing listing;
    struct informer *informer;
    char *began_at; /* the store's version then */
    size_t matches;
    bool differs;
};

struct progress {
    struct comparison probe, audit;
    enum probe_kind probe_kind;
    struct source unselected, one_name; /* for PROBE_COUNT and PROBE_VERSION */
    bool crowded;
    instant counted_at;
    struct watch watch;
    bool bookmarked;
    struct timer timer;
    instant paused_until, audited_at;
    unsigned failures;
    unsigned audit_failures; /* apart, because a quick probe says nothing of how long an audit takes */
    struct series *probes, *bookmark_requests, *audits;
};

void progress_init(struct informer *informer);
/* The readers or the informer's state have changed. Acts from the loop, never from inside this call. */
void progress_reconsider(struct informer *informer);
void progress_stop(struct progress *progress);
