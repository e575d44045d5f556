/* One Pool as this gateway serves it. A pool without keys holds its requests here, and balances them. */
#pragma once

#include "api/pod.h"
#include "api/report.h"
#include "gateway/health.h"
#include "gateway/meter.h"
#include "gateway/router.h"

struct backend;
struct ticket;

struct site {
    struct map_node node;
    struct router *router;
    char *key;
    const struct pool *pool; /* the last version that decoded */
    char *invalid;           /* why it takes no request, or NULL */
    struct keyring *keyring; /* with token auth */
    struct list backends, tickets;
    int in_flight, held; /* without passive requests */
    struct meter meter;
    struct pool_health health;
    struct list suspects; /* backends */

    /* Without keys. */
    struct heap available; /* backends, least loaded first and suspects last */
    struct heap queue;     /* held tickets */

    /* With keys. */
    struct map tenants;
    struct list unplaced;                  /* tenants that are bound to a Pod which the cache does not hold yet */
    struct list expiring, waking, routine; /* tenants that wait for their turn to write */
    int writing, writing_routine;
    int creating, deserted; /* tenants, by which the cache's count of pending keys is too low and too high */
    instant deserted_at;    /* monotonic; when a new key last lost its last waiting request */

    /* For the report. */
    instant since;      /* 0 while it is not listed */
    instant changed_at; /* monotonic */
    struct request_totals totals;
    bool unreported;
};

struct site *site_new(struct router *router, const struct pool *pool);
void site_update(struct site *site, const struct pool *pool);
/* Refuses its held requests and cuts the others. */
void site_free(struct site *site);
/* Does nothing for a pod that is not its instance. */
void site_add_pod(struct site *site, const struct pod *pod);
/* In a pool without keys: grants, holds or refuses a ticket, and grants held ones while there is room. */
void site_admit(struct site *site, struct ticket *ticket);
void site_serve(struct site *site);
/* Whether a request that this instance has failed could go to another. */
bool site_has_other(const struct site *site, const struct backend *backend);
/* Its load has changed. */
void site_touch(struct site *site);
