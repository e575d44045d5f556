/* Routes the requests of a pool without keys: each goes to the least loaded endpoint, or waits in order of arrival. */
#pragma once

#include "gateway/routing/endpoints.h"
#include "gateway/routing/request.h"

struct balancer;

struct balancer *balancer_new(const struct pool_context *context, struct endpoints *endpoints);
/* Refuses its held requests, and revokes the others. Takes NULL. */
void balancer_free(struct balancer *balancer, const struct refusal *refusal);
/* Grants, holds or refuses the request. */
void balancer_submit(struct balancer *balancer, struct routed_request *request);
/* Grants held requests while there is room. */
void balancer_serve(struct balancer *balancer);
/* Revokes the requests on an endpoint that has been removed. */
void balancer_vacate(struct balancer *balancer, const struct endpoint *endpoint);
