/*
 * Notices that an instance's app has died before its Pod says so. The kubelet can restart a container at once, and the
 * new process, which knows no key, may listen a second before the Pod's status shows the restart.
 *
 * A dropped connection alone proves nothing, so it only has the port probed a moment later, while requests go on. A
 * port that refuses means that the app is in doubt. The doubt lasts until the owner resets the watch because the Pod
 * has changed, or until the port has been open again for so long that the Pod would have.
 */
#pragma once

#include "gateway/router.h"

struct freshness_wait;

enum crash_news {
    CRASH_STILL_REFUSED, /* by one more probe */
    CRASH_RULED_OUT,     /* the doubt is over: the container did not restart */
};

struct crash_watch {
    struct router *router;
    const union address *address;
    void (*tell)(struct crash_watch *watch, enum crash_news news); /* from the loop */
    enum { CRASH_UNSUSPECTED, CRASH_PROBING, CRASH_PORT_CLOSED, CRASH_PORT_REOPENED } state;
    struct timer timer;
    struct upstream *probe;
    struct freshness_wait *wait;
    instant probed_at;
    unsigned refusals;
    bool dropped_since; /* the probe began */
};

void crash_watch_init(struct crash_watch *watch, struct router *router, const union address *address,
                      void (*tell)(struct crash_watch *watch, enum crash_news news));
/* Ends any doubt and all work, so its memory may go. */
void crash_watch_reset(struct crash_watch *watch);
/* Both are only for an app that has listened on the port since its container started. */
void crash_watch_note_drop(struct crash_watch *watch);
void crash_watch_note_refusal(struct crash_watch *watch);

static inline bool crash_watch_in_doubt(const struct crash_watch *watch)
{
    return watch->state >= CRASH_PORT_CLOSED;
}
