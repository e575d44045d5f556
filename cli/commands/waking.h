/* Gets a key an instance, and keeps it there. */
#pragma once

#include "api/resource.h"
#include "cli/session/session.h"

struct wake_wish {
    bool explicit;     /* as in struct wake_view */
    duration lifetime; /* likewise */
    bool interactive;  /* a person is about to work there */
};

/* Waits until the key is ready, and returns its resource for the caller to release. */
const struct resource *waking_await(struct session *session, const struct pool *pool, const char *key,
                                    struct wake_wish wish, struct error *error);
/* Records activity, unless the key has closed since it was `bound`. A sandbox has none to record. */
bool waking_renew(struct session *session, const struct resource *bound, struct error *error);
