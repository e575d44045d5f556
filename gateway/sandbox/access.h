/* Whether a data call may reach a sandbox's agent, and the head under which it does. Pure. */
#pragma once

#include "api/sandbox_secret.h"
#include "gateway/sandbox/route.h"

struct data_call {
    const struct http_head *request;
    const struct sandbox_route *route;
    const struct resource *resource;
    const struct sandbox_secret *secret;
    instant now; /* since 1970 */
};

/*
 * A call needs the sandbox's access token, or for one file a signature that was made with it. The head has nothing of
 * either, and is the caller's to free. NULL after a refusal.
 */
struct http_head *data_call_admit(const struct data_call *call, struct refusal *refusal);
