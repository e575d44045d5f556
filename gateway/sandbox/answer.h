/* The gateway's own answers to calls of the sandbox API, in the forms that its clients read. */
#pragma once

#include "api/resource.h"
#include "gateway/proxy/own_answer.h"
#include "gateway/sandbox/route.h"

/* Writes a refusal of this call: JSON with a `code` and a `message`, or an error of the Connect protocol. */
refusal_writer *sandbox_refusal_writer(const struct sandbox_route *route, const struct http_head *request);
/* A sandbox, as every control call describes it. `domain` is the gateway's, or NULL. */
cJSON *sandbox_describe(const struct resource *resource, const struct pool *pool, const char *domain);
