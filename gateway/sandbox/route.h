/* Which call of the sandbox API a request is. Pure. */
#pragma once

#include "gateway/proxy/route_match.h"

enum sandbox_operation {
    /* Control calls, which need an API key. */
    SANDBOX_UNSUPPORTED,
    SANDBOX_CREATE,
    SANDBOX_LIST,
    SANDBOX_INFO,
    SANDBOX_CONNECT,
    SANDBOX_SET_TIMEOUT,
    SANDBOX_PAUSE,
    SANDBOX_KILL,
    /* Data calls, which need the sandbox's access token, and which its agent answers. */
    SANDBOX_HEALTH,
    SANDBOX_FILES,
    SANDBOX_RPC,
};

struct sandbox_route {
    enum sandbox_operation operation;
    char namespace[ROUTE_LABEL_SIZE];
    char pool[ROUTE_LABEL_SIZE]; /* if the host names it; else empty */
    char id[ROUTE_LABEL_SIZE];   /* empty if the request names none, or none that a sandbox could have */
    size_t path_at;              /* where the call's own path begins in the request's */
    const char *lacking;         /* with SANDBOX_UNSUPPORTED: what Berth does not have, as a literal */
};

/*
 * False unless the request is for /_sandboxes/NAMESPACE/ on a host that is not under the domain, or for the host
 * 49983-ID.POOL.NAMESPACE.DOMAIN. `domain` may be NULL.
 */
bool sandbox_route_match(struct sandbox_route *route, const struct http_head *request, const char *domain);

static inline bool sandbox_route_is_data(const struct sandbox_route *route)
{
    return route->operation >= SANDBOX_HEALTH;
}
