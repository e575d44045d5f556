/*
 * One instance as this gateway uses it: its address, its load and its idle connections.
 *
 * After a refused connection it rests for a short while, then takes one request on trial. The first refusal also asks
 * the API server for the Pod, since the cache may be late and the address may have passed to another.
 */
#pragma once

#include "gateway/crash_watch.h"
#include "gateway/dialer.h"
#include "gateway/site.h"

/* Header lines that name the instance and the epoch, for each direction. */
struct stamp {
    struct buffer request, response;
};

struct backend {
    struct map_node node;
    struct list_node in_site, in_leaving, in_suspects;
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

    /* About the present run of its app. */
    bool listened;
    struct crash_watch crash_watch; /* in a pool with keys */
    struct health health;
    struct timer passed_over; /* a suspect gets no trial while this runs */
};

void backend_add(struct site *site, const struct pod *pod);
void backend_update(struct backend *backend, const struct pod *pod);
/* Cuts its requests. Takes NULL. */
void backend_free(struct backend *backend);

/* Whether its pod has an address, and is not known to have left it. */
bool backend_exists(const struct backend *backend);
/* Whether a connection is worth trying now, and would reach the app that its keys were constructed in. */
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

/* Evidence about its app. A drop is any connection that the instance has ended without warning. */
void backend_note_answer(struct backend *backend, const struct ticket *ticket);
void backend_note_no_answer(struct backend *backend, const struct ticket *ticket);
void backend_note_unreachable(struct backend *backend, const struct ticket *ticket, bool refused);
void backend_note_drop(struct backend *backend);
/* Starts a suspect's rest anew. */
void backend_pass_over(struct backend *backend);

/* Between backend.c and backend_health.c. */
void backend_init_health(struct backend *backend);
void backend_reset_health(struct backend *backend);
void backend_rank(struct backend *backend);

/* `epoch` is 0 in a pool without keys. */
void stamp_set(struct stamp *stamp, const struct pod *pod, int64_t epoch);
void stamp_destroy(struct stamp *stamp);
