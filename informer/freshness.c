#include "informer/freshness.h"

#include "informer/waiters.h"

struct freshness_wait *freshness_wait_now(struct informer *informer, duration deadline, freshness_callback *callback,
                                          void *context)
{
    return waiters_add_now(informer_waiters(informer), deadline, callback, context);
}

struct freshness_wait *freshness_wait_version(struct informer *informer, const char *version, duration deadline,
                                              freshness_callback *callback, void *context)
{
    return waiters_add_version(informer_waiters(informer), version, deadline, callback, context);
}

struct freshness_wait *freshness_wait_change(struct informer *informer, const struct object *stale, duration deadline,
                                             freshness_callback *callback, void *context)
{
    return waiters_add_change(informer_waiters(informer), stale, deadline, callback, context);
}

void freshness_cancel(struct freshness_wait *wait)
{
    if (wait)
        waiters_remove(wait);
}
