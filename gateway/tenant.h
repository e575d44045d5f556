/*
 * One key as this gateway serves it: its requests, its binding, and the activity that it has yet to record. It carries
 * out what tenant_step.h decides, with one write at a time, and lasts only while there is something to do.
 */
#pragma once

#include "api/resource.h"
#include "gateway/tenant_step.h"
#include "gateway/ticket.h"

struct freshness_wait;

struct tenant {
    struct map_node by_key, by_resource;
    struct list_node in_place;   /* its backend's tenants, or its site's unplaced ones */
    struct list_node in_line;    /* its backend's line; only with a ticket in `queue` */
    struct list_node in_writers; /* one of its site's three lines */
    struct site *site;
    char *key, *resource_key;
    const struct resource *resource; /* the newest known, from the cache or from its own renewal; or NULL */
    struct backend *backend;         /* while the resource is Ready and its Pod is known */
    int64_t epoch;
    struct stamp stamp;
    struct heap queue;    /* held tickets */
    struct list tickets;  /* granted */
    int open;             /* those of them that are not passive */
    int streams;          /* those of the open ones that are sockets or streams */
    instant active_at;    /* since 1970 */
    instant wanted_until; /* likewise */
    char *provisional;    /* the UID of a resource that it has created, or taken back after an abandonment */
    struct timer timer;

    /* The write in progress, or the wait for the cache that follows it. */
    struct kube_call *call;
    struct freshness_wait *wait;
    const struct resource *basis; /* what a renewal is conditioned on */
    uint64_t confirmed_up_to;     /* the last ticket that arrived before the wait for an absence */
    instant called_at, retry_at;  /* monotonic */
    unsigned failures;
    bool creating; /* it counts toward maxPending, and the cache does not show it yet */
    bool deserted; /* the other way round: it is about to be abandoned */
    bool routine;  /* the call is housekeeping */
};

/* Grants, holds or refuses the ticket. */
void tenant_admit(struct site *site, const char *key, struct ticket *ticket);
/* The cache has changed its resource. */
void tenant_observe(struct tenant *tenant, const struct resource *before, const struct resource *after);
/* Decides afresh. It never frees the tenant: only its timer does. */
void tenant_review(struct tenant *tenant);
/* Grants its first held ticket, or leaves its backend's line. */
void tenant_serve_next(struct tenant *tenant);
/* Called by a granted ticket that has become a socket or a stream. */
void tenant_count_stream(struct tenant *tenant, const struct ticket *ticket);
/* Called by a ticket that no longer waits or runs. */
void tenant_left(struct tenant *tenant, const struct ticket *ticket, bool granted);
/* Whether a write of its own is overdue. */
bool tenant_awaits_api(const struct tenant *tenant);
/* It must have no tickets. */
void tenant_free(struct tenant *tenant);

/* Between tenant.c and tenant_write.c. */
void tenant_act(struct tenant *tenant, const struct tenant_step *step, instant now);
/* Takes back a write that is no longer needed or has become urgent, and corrects the count of pending keys. */
void tenant_reconsider(struct tenant *tenant, const struct tenant_step *step, instant now);
void tenant_stop_acting(struct tenant *tenant);
void tenant_stop_counting(struct tenant *tenant);
/* Takes NULL. */
void tenant_adopt(struct tenant *tenant, const struct resource *resource);
void tenant_refuse_held(struct tenant *tenant, const struct refusal *refusal, uint64_t up_to);
