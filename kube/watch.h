/*
 * One watch request, as a series of events. It does not retry or resume.
 *
 * Callbacks run from the loop. `ended` runs once, unless the watch is stopped first. The handle is void after either.
 */
#pragma once

#include "kube/collection.h"

struct kube_watch;

enum kube_watch_change { KUBE_WATCH_OPENED, KUBE_WATCH_PUT, KUBE_WATCH_REMOVED, KUBE_WATCH_BOOKMARK };

/* Valid during the callback. KUBE_WATCH_OPENED has no version and no item. */
struct kube_watch_event {
    enum kube_watch_change change;
    const char *version;
    struct kube_item item;
};

struct kube_watch_options {
    const char *version; /* to start after */
    duration timeout;    /* the server is asked to end the watch then, and a little later it counts as dead */
    duration answer_within;
    bool bookmarks;
    /* Must not stop the watch. */
    void (*event)(void *context, const struct kube_watch_event *event);
    /* An ERROR event arrives here, as its outcome. */
    kube_callback *ended;
    void *context;
};

struct kube_watch *kube_watch_start(const struct kube_collection *collection, const struct kube_watch_options *options);
/* Takes NULL. */
void kube_watch_stop(struct kube_watch *watch);
/* Up to which it has delivered. */
const char *kube_watch_version(const struct kube_watch *watch);
