/* What it takes to wake a key or to close it. `resource` is NULL for a key that has none. */
#pragma once

#include "api/resource.h"

struct wake_view {
    const struct pool *pool;
    const struct resource *resource;
    bool recorded;     /* this command has recorded its activity once */
    bool explicit;     /* waking is all that was asked for */
    duration lifetime; /* for which a sandbox must go on from now; 0 leaves a running one alone */
    instant now;
};

enum wake_action { WAKE_READY, WAKE_WAIT, WAKE_CREATE, WAKE_RENEW, WAKE_RESUME, WAKE_REFUSE };

/* Says in `words` why it waits or refuses. */
enum wake_action wake_decide(const struct wake_view *view, struct error *words);
/* Whether its condition names a cause that waiting does not cure. */
bool wake_is_futile(const struct resource *resource);
/* The activity to record: later than any before it, even if this machine's clock is behind. */
instant wake_activity(const struct resource *resource, instant now);
/* How often a command that holds the key records activity. */
duration wake_renewal_period(const struct pool *pool, const struct resource *resource);

enum shut_action { SHUT_ALREADY, SHUT_DELETE, SHUT_PAUSE, SHUT_END, SHUT_REFUSE };

/* Nothing but the key's memory is lost without `force`. Says in `words` why it refuses. */
enum shut_action shut_decide(const struct resource *resource, bool force, struct error *words);

/* Whether it is closing or has closed, and nothing has asked for it since. */
bool key_is_closed(const struct resource *resource);
/* Its phase, or for a sandbox that does not run, Paused or Ended. */
const char *key_state_name(const struct resource *resource);
