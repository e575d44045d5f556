/*
 * Routes the requests of a pool with keys. A key route is one key as this gateway serves it: its requests, the instance
 * that it is bound to, and the activity that has yet to be recorded. It carries out what key_decide.h decides, and
 * lasts only while there is something to do.
 */
#pragma once

#include "api/report.h"
#include "api/resource.h"
#include "gateway/routing/endpoints.h"
#include "gateway/routing/request.h"

struct key_routes;

struct key_routes *key_routes_new(const struct pool_context *context, struct endpoints *endpoints,
                                  const struct request_set *requests);
/* Refuses its held requests, and revokes the others. Takes NULL. */
void key_routes_free(struct key_routes *routes, const struct refusal *refusal);
size_t key_routes_count(const struct key_routes *routes);

/* Grants, holds or refuses the request. */
void key_routes_submit(struct key_routes *routes, struct routed_request *request);
/* The cache has changed one of the pool's KeyedResources. */
void key_routes_observe(struct key_routes *routes, const struct resource *before, const struct resource *after);
/* An endpoint has got a new version of its Pod, or has been removed. Either version may be NULL. */
void key_routes_observe_pod(struct key_routes *routes, const struct pod *before, const struct pod *after);
/* Decides every key afresh. With `flush`, those without a request have their activity recorded at once from now on. */
void key_routes_review_all(struct key_routes *routes, bool flush);
/* Decides afresh the keys that are bound to an endpoint, which may have been removed. */
void key_routes_review_endpoint(struct key_routes *routes, const struct endpoint *endpoint);
/* Grants the requests that lacked only room on this endpoint. */
void key_routes_serve(struct key_routes *routes, const struct endpoint *endpoint);
/* The endpoint cannot be connected to, so the keys that wait for it count as having failed there too. */
void key_routes_note_unreachable(struct key_routes *routes, struct endpoint *endpoint);
/* Appends a `struct report_binding` for each key that has something open on the endpoint. */
void key_routes_list_bindings(const struct key_routes *routes, const struct endpoint *endpoint,
                              struct buffer *bindings);

/* Takes back one of its held or granted requests. */
void key_route_release(struct key_route *route, struct routed_request *request);
/* One of its granted requests has become long-lived. */
void key_route_note_long_lived(struct key_route *route, const struct routed_request *request);
/* NULL if the key has none. */
const struct resource *key_route_resource(const struct key_route *route);
/* Why its requests wait, or NULL if its instance does not explain it. */
const char *key_route_describe_wait(const struct key_route *route);
/* Whether a write of its own is overdue. */
bool key_route_awaits_api(const struct key_route *route);
