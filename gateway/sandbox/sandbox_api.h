/* The sandbox API, which is E2B's wire protocol. It answers the control calls, and passes the data calls to agents. */
#pragma once

#include "gateway/sandbox/call.h"

struct sandbox_api;

/* All that the context points to outlives it. */
struct sandbox_api *sandbox_api_new(const struct sandbox_context *context);
/* Refuses the calls that are left. */
void sandbox_api_free(struct sandbox_api *api);
/* Takes over the stream, or returns false if the request is not for this API. */
bool sandbox_api_take(struct sandbox_api *api, const struct proxy_request *request);
/* For shutting down: refuses the calls that have not been passed on. */
void sandbox_api_interrupt(struct sandbox_api *api);
