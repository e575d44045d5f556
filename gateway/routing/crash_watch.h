/*
 * Notices that an instance's app has died before its Pod says so. The kubelet can restart a container at once, and the
 * new process, which knows no key, may listen a second before the Pod's status shows the restart.
 *
 * A dropped connection alone proves nothing, so it only has the port probed a moment later, while requests go on. If
 * the port refuses, the app is in doubt. The doubt ends when the owner frees the watch because the Pod has changed. It
 * also ends when the port has been open again for so long that the Pod would have changed.
 */
#pragma once

#include "gateway/routing/context.h"

struct crash_watch;

enum crash_news {
    CRASH_STILL_REFUSED, /* by one more probe */
    CRASH_RULED_OUT,     /* the doubt is over: the container did not restart */
};

/* Only for an app that has listened on the port since its container started. `tell` runs from the loop. */
struct crash_watch *crash_watch_new(const struct routing_context *routing, const char *ip, int port,
                                    void (*tell)(void *context, enum crash_news news), void *context);
/* Both take NULL. */
void crash_watch_free(struct crash_watch *watch);
bool crash_watch_in_doubt(const struct crash_watch *watch);
void crash_watch_note_drop(struct crash_watch *watch);
void crash_watch_note_refusal(struct crash_watch *watch);
