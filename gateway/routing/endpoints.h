/*
 * A pool's instances as this gateway uses them. An endpoint is one instance: its address, its load, and what its
 * connections have shown about it.
 *
 * After a refused connection an endpoint rests for a short while, and then takes one request on trial. One that fails
 * where others succeed becomes a suspect (health.h). Endpoints know nothing of the requests that wait for them: after
 * any call here that may have made room, the caller serves those.
 */
#pragma once

#include "api/pod.h"
#include "gateway/routing/context.h"
#include "gateway/routing/health.h"

struct endpoints;
struct endpoint;

/* Both run from the loop. */
struct endpoints_listener {
    /* It may take requests again. */
    void (*recovered)(void *context, struct endpoint *endpoint);
    /* Its app seems to have crashed, and a probe has found the port still closed. */
    void (*still_refuses)(void *context, struct endpoint *endpoint);
    void *context;
};

struct endpoints *endpoints_new(const struct pool_context *context, struct endpoints_listener listener);
/* No request may be left on any of them. */
void endpoints_free(struct endpoints *endpoints);
struct endpoint *endpoints_find(const struct endpoints *endpoints, const char *pod_uid);
/* The endpoint after this one; the first for NULL. */
struct endpoint *endpoints_next(const struct endpoints *endpoints, const struct endpoint *endpoint);
/* Likewise, among those that are leaving or are suspects. */
struct endpoint *endpoints_next_troubled(const struct endpoints *endpoints, const struct endpoint *endpoint);
size_t endpoints_count(const struct endpoints *endpoints);

/* Adds or updates the pod's endpoint. `*concerns_keys` tells whether its keys must be decided afresh. */
struct endpoint *endpoints_put(struct endpoints *endpoints, const struct pod *pod, bool *concerns_keys);
/* It can no longer be found or reached. Free it once its requests have left. */
void endpoint_remove(struct endpoint *endpoint);
void endpoint_free(struct endpoint *endpoint);

/* For a pool without keys. NULL if the request has to wait. `avoid` is the serial of an endpoint that failed it, or 0.
 */
struct endpoint *endpoints_choose(struct endpoints *endpoints, bool passive, uint64_t avoid);
/* Whether a request that this endpoint has failed could go to another. Never in a pool with keys. */
bool endpoint_has_alternative(const struct endpoint *endpoint);
/* Why a request has to wait, or NULL if the endpoints do not explain it. */
const char *endpoints_describe_wait(const struct endpoints *endpoints);
const char *endpoint_describe_wait(const struct endpoint *endpoint);

struct endpoint_state {
    const struct pod *pod;
    const char *id; /* the pool's namespace/name, a space, and the Pod's UID */
    char *uid;
    uint64_t serial;
    int port;
    bool http2;   /* on that port */
    int load;     /* requests that are not passive */
    bool leaving; /* its pod drains or terminates */
};

/* It stays current for as long as the endpoint lives. */
const struct endpoint_state *endpoint_state(const struct endpoint *endpoint);
/* Whether its pod has an address, and is not known to have left it. */
bool endpoint_exists(const struct endpoint *endpoint);
/* Whether a connection is worth trying now, and would reach the app that its keys were constructed in. */
bool endpoint_is_reachable(const struct endpoint *endpoint);
/* The same, and it is below maxConcurrency. */
bool endpoint_has_room(const struct endpoint *endpoint);
/* Whether the request with this number, which has entered, may still be sent. */
bool endpoint_admits(const struct endpoint *endpoint, uint64_t request);
/* The same for a request to another port, which may be open while the pool's is not. */
bool endpoint_admits_elsewhere(const struct endpoint *endpoint);
/* The request will not show whether the pool's port is open. Returns whether it was the one on trial. */
bool endpoint_end_trial(struct endpoint *endpoint, uint64_t request);
/* Whether it should be replaced. */
bool endpoint_is_failing(const struct endpoint *endpoint);

void endpoint_enter(struct endpoint *endpoint, uint64_t request, bool passive);
void endpoint_leave(struct endpoint *endpoint, uint64_t request, bool passive);
/* Counts those of its requests that are long-lived. */
void endpoint_add_long_lived(struct endpoint *endpoint, int change);

/* Returns whether the connection has ended its rest. */
bool endpoint_note_connected(struct endpoint *endpoint);
void endpoint_note_answer(struct endpoint *endpoint, const struct fingerprint *request);
/* `key` is NULL in a pool without keys, and `request` is NULL if no connection could be made. */
void endpoint_note_failure(struct endpoint *endpoint, const char *key, const struct fingerprint *request);
/* The instance has ended a connection without warning. */
void endpoint_note_drop(struct endpoint *endpoint);
/*
 * The port has refused a request for `key`, which was constructed at `constructed_at`. `key` is NULL in a pool without
 * keys. Returns whether that counts as a failure, which it does not while the app may still be starting.
 */
bool endpoint_note_refusal(struct endpoint *endpoint, const char *key, instant constructed_at);
/* After any connection that could not be made. */
void endpoint_rest(struct endpoint *endpoint);
