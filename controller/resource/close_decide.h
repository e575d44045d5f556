/* What to do next about a binding that is ending. Pure; all times are on the wall clock. */
#pragma once

#include "api/pool.h"

enum close_action { CLOSE_WAIT, CLOSE_CALL, CLOSE_DONE, CLOSE_RELEASE, CLOSE_ABANDON, CLOSE_FAIL_OVER };

struct close_view {
    const struct pool *pool; /* or NULL */
    bool touched;            /* else nothing of the key has ever run there */
    bool opening;            /* but that may change as soon as the Pod shows the claim */
    bool tried, abandoned;
    bool missing, terminating;
    instant since, failover_at;
    bool closed;           /* `close` has succeeded, but the claim had to stay */
    bool app_ended;        /* all of it, for good */
    bool instance_failing; /* where others succeed */
    bool nothing_to_lose;  /* no key on its instance has been constructed, not even this one */
    bool copy;             /* its pod is a restored copy */
};

enum close_action close_decide(const struct close_view *view, instant now);
