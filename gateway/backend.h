/*
 * One instance as this gateway uses it: its address, its load and its idle connections.
 *
 * After a refused connection it rests for a short while, then takes one request on trial. The first refusal also asks
 * the API server for the Pod, since the cache may be late and the address may have passed to another.
 */
#pragma once

#include "gateway/dialer.h"
#include "gateway/site.h"

/* Header lines that name the instance and the epoch, for each direction. */
struct stamp {
    struct buffer request, response;
};

struct backend {
    struct map_node node;
    struct list_node in_site, in_leaving;
    struct heap_node in_available;
    struct site *site;
    const struct pod *pod;
    char *uid;
    union address address; /* of no family while the pod has none */
    struct stamp stamp;    /* in a pool without keys */
    struct list tickets;   /* granted, in a pool without keys */
    struct list tenants;
    struct list line;  /* tenants whose requests lack only room */
    struct list shelf; /* idle connections */
    struct dialer dialer;
    int load;
    uint64_t last_ticket;

    unsigned failures; /* refused connections in a row */
    struct timer rest;
    const struct ticket *trial;
    struct kube_call *confirmation;
    struct freshness_wait *catch_up;
    bool outdated; /* the API server's Pod is no longer the one in the cache */
};

void backend_add(struct site *site, const struct pod *pod);
void backend_update(struct backend *backend, const struct pod *pod);
/* Cuts its requests. Takes NULL. */
void backend_free(struct backend *backend);

/* Whether its pod has an address, and is not known to have left it. */
bool backend_exists(const struct backend *backend);
/* Whether a connection is worth trying now. */
bool backend_reachable(const struct backend *backend);
/* The same, and it is below maxConcurrency. */
bool backend_has_room(const struct backend *backend);
/* Grants held requests while it has room. */
void backend_serve(struct backend *backend);

/* Called by a ticket as it comes and goes. */
void backend_enter(struct backend *backend, const struct ticket *ticket);
void backend_leave(struct backend *backend, const struct ticket *ticket);
/* The outcome of a new connection. */
void backend_connected(struct backend *backend);
void backend_refused(struct backend *backend);

/* `epoch` is 0 in a pool without keys. */
void stamp_set(struct stamp *stamp, const struct pod *pod, int64_t epoch);
void stamp_destroy(struct stamp *stamp);
