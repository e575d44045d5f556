/*
 * A request as routing sees it: held, granted an instance, or refused. Its owner gets it from pool_route.h, and reads
 * its state after each call there and after each `changed`.
 *
 * The functions here record a decision and keep the counts of the pool and the endpoint in step. Only a hold may fail.
 */
#pragma once

#include "base/heap.h"
#include "gateway/routing/health.h"
#include "gateway/routing/refusal.h"

struct endpoint;
struct key_route;
struct list;
struct pod;
struct pool_context;
struct pool_load;
struct pool_route;
struct routed_request;

enum routed_phase {
    ROUTED_NOWHERE,
    ROUTED_HELD,
    ROUTED_GRANTED,
    ROUTED_REFUSED,
    ROUTED_REVOKED, /* it was granted, and the binding or the instance has ended */
};

struct routed_state {
    enum routed_phase phase;
    const char *key; /* NULL in a pool without keys */
    struct fingerprint fingerprint;
    uint64_t number;    /* in order of arrival */
    instant hold_until; /* monotonic */
    bool passive;
    int other_port; /* of the instance, if it is not for the pool's own; else 0 */
    bool was_granted;
    bool long_lived; /* a WebSocket or an answer without an end in sight, which cannot be waited out */
    bool dismissed;  /* it is long-lived, and its key is leaving the instance: its owner must end it */
    uint64_t avoid;  /* the serial of an endpoint that has failed it, or 0 */

    struct pool_route *pool;       /* NULL once the pool has gone */
    struct key_route *key_route;   /* while it is held or granted, in a pool with keys */
    struct endpoint *endpoint;     /* while it is granted */
    int64_t epoch;                 /* likewise; 0 in a pool without keys */
    const struct refusal *refusal; /* once it is refused */
    bool instance_gone;            /* once it is revoked */
};

/* It stays current for as long as the request lives. */
const struct routed_state *routed_request_state(const struct routed_request *request);
/* `changed` comes from deep inside routing, so it may only schedule a look. */
void routed_request_set_owner(struct routed_request *request, void (*changed)(void *context), void *context);
/* Before it is sent. What happens on another port than the pool's says nothing about the instance's health. */
void routed_request_set_port(struct routed_request *request, int other_port);

/* The rest is for routing itself. First, all requests of one pool. */
struct request_set;

struct request_set *request_set_new(struct pool_route *pool, const struct pool_context *context,
                                    struct pool_load *load);
/* None may be held or granted. They live on without a pool. */
void request_set_free(struct request_set *set);
size_t request_set_count(const struct request_set *set);
uint64_t request_set_last_number(const struct request_set *set);

struct routed_request *routed_request_new(struct request_set *set, const char *key, bool passive,
                                          struct fingerprint fingerprint);
/* It must be neither held nor granted. */
void routed_request_free(struct routed_request *request);
/* Since it was granted. */
double routed_request_seconds(const struct routed_request *request);

/* A queue is a heap in order of arrival. */
void request_queue_init(struct heap *queue);
struct routed_request *request_queue_first(const struct heap *queue);
/* The granted request after this one in a list; the first for NULL. */
struct routed_request *request_list_next(const struct list *list, const struct routed_request *request);

/* The body may take `item` out of the list, but no other. */
#define routed_request_for_each(item, list) \
    for (struct routed_request * (item) = request_list_next(list, NULL), *item##_next = NULL; \
         (item) && (item##_next = request_list_next(list, item), true); (item) = item##_next)

/* Refuses it instead, and returns false, if it is passive or the pool holds too many. `key_route` may be NULL. */
bool routed_request_hold(struct routed_request *request, struct heap *queue, struct key_route *key_route);
void routed_request_grant(struct routed_request *request, struct list *list, struct key_route *key_route,
                          struct endpoint *endpoint, int64_t epoch);
/* Takes it out of its queue, or off its endpoint. */
void routed_request_release(struct routed_request *request);
/* Both release it first. */
void routed_request_refuse(struct routed_request *request, const struct refusal *refusal);
void routed_request_revoke(struct routed_request *request, bool instance_gone);
/* These three are for a granted request. */
void routed_request_mark_long_lived(struct routed_request *request);
void routed_request_dismiss(struct routed_request *request);
void routed_request_avoid_endpoint(struct routed_request *request);
