/* What to do next about one instance. Pure. */
#pragma once

#include "api/pod.h"
#include "controller/runtime/optional_cache.h"

struct instance_view {
    const struct pod *pod;
    const struct pool *pool; /* NULL if its owner is unknown or has never decoded */
    bool pool_deleted;
    bool missing; /* from the cache */
    bool copy;    /* of an instance, made by a restore */
    bool ready;
    bool waking;          /* it was made for a key, and has not been ready yet */
    duration unready_for; /* if it is to be replaced should that last; else 0 */
    bool work_waits;      /* in its pool */
    instant cordoned_since;
    enum cache_access node_access;
    bool refused; /* the last write to the Pod was refused */
    bool draining, discarding;
    int tenants;       /* keys and task slots */
    int open_tenants;  /* those that can still leave in good order */
    int stuck_tenants; /* those that only the pod's end can free */
    int pins;
    bool ledger_outdated; /* the Pod does not show what the leader intends */
    bool gateways_listed; /* the cache of reports has been fresh since the drain */
    bool gateways_let_go;
};

enum instance_action {
    INSTANCE_WAIT,
    INSTANCE_FORGET,
    INSTANCE_CONFIRM_GONE,
    INSTANCE_WRITE_LEDGER,
    INSTANCE_FAIL_OVER,
    INSTANCE_EVACUATE, /* the deadline of its node's cordon has come */
    INSTANCE_REPLACE,  /* it is empty, and no longer ready */
    INSTANCE_LIST_GATEWAYS,
    INSTANCE_DELETE,
};

struct instance_step {
    enum instance_action action;
    instant wake_at; /* with INSTANCE_WAIT; NEVER if only an event can change anything */
};

struct instance_step instance_decide(const struct instance_view *view, instant wall);
/* What its label should say. */
enum instance_state instance_decide_state(const struct instance_view *view);
/* What it should tell evictions and autoscalers. */
enum mark instance_decide_mark(const struct instance_view *view, instant wall);
/*
 * Until when the open requests of a leaving pod's keys may go on, so that `close` still has its time. Else NEVER.
 * `deletion_seen_at` is when this leader first saw the pod as deleted.
 */
instant instance_requests_end_at(const struct pod *pod, const struct pool *pool, instant deletion_seen_at);
/* The share of a drain's time that open requests get. */
duration instance_drain_patience(const struct pool *pool);
/* When the keys of a pod that stays unready are given up on, or NEVER. */
instant instance_failover_at(const struct pod *pod, const struct pool *pool);
