/*
 * One request's claim on an instance. It is embedded in its owner, who reads `state` after each call here and after
 * each `changed`. That callback comes from deep inside the router, so it may only schedule a look.
 */
#pragma once

#include "gateway/backend.h"

struct tenant;

enum ticket_state {
    TICKET_LOOSE,
    TICKET_HELD,
    TICKET_GRANTED, /* `backend` and `stamp` are set */
    TICKET_REFUSED, /* `refusal` is set */
    TICKET_REVOKED, /* it was granted, and the binding or the instance has ended */
};

struct ticket {
    enum ticket_state state;
    bool passive;
    bool was_held, was_granted;
    bool stream;                            /* a socket or a stream, which cannot be waited out */
    bool dismissed;                         /* a stream whose key is leaving its instance: its owner must end it */
    bool instance_gone;                     /* why it was revoked */
    void (*changed)(struct ticket *ticket); /* may be NULL during ticket_request */
    struct site *site;                      /* NULL once the pool has gone */
    struct tenant *tenant;
    struct backend *backend;
    const struct stamp *stamp;
    struct dial dial;               /* ends with the grant */
    struct fingerprint fingerprint; /* its owner sets it */
    const void *failed_at;          /* likewise: a backend to avoid, which may have been freed */
    struct refusal *refusal;
    uint64_t number;    /* in order of arrival */
    instant hold_until; /* monotonic */
    double state_since; /* in seconds */
    struct list_node in_site, in_holder;
    struct heap_node in_queue;
    struct heap *queue;
};

/* For its owner. */
void ticket_open(struct ticket *ticket, struct site *site, bool passive);
/* Asks for an instance, again after giving one back. It keeps its place in the order of arrival. */
void ticket_request(struct ticket *ticket, const char *key);
/* Its answer has turned out to be a socket or a stream. */
void ticket_mark_stream(struct ticket *ticket);
/* Refuses a ticket whose time is up, with what it was waiting for. */
void ticket_expire(struct ticket *ticket);
/* Counts it for its pool, if that is still there. Takes a ticket that is closed already. */
void ticket_close(struct ticket *ticket, const struct outcome *outcome);

/* For the router. */
bool ticket_came_first(const struct heap_node *a, const struct heap_node *b);
/* Refuses it instead, and fails, if it is passive or the pool holds too many. */
bool ticket_hold(struct ticket *ticket, struct heap *queue);
void ticket_grant(struct ticket *ticket, struct backend *backend);
void ticket_refuse(struct ticket *ticket, const struct refusal *refusal);
void ticket_revoke(struct ticket *ticket, bool instance_gone);
void ticket_dismiss(struct ticket *ticket);
