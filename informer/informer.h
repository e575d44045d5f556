/*
 * A cache of one kind, kept current by list and watch.
 *
 * Objects are borrowed until the loop next runs; keep one longer with object_retain.
 */
#pragma once

#include "informer/index.h"
#include "informer/subscription.h"
#include "kube/client.h"

struct informer;

struct informer_options {
    const struct object_type *type;
    const char *namespace;      /* NULL for all, and for a kind without namespaces, whose keys are `/name` */
    const char *label_selector; /* or NULL */
    duration watch_timeout;     /* a watch lasts between this and twice this: 3 minutes if 0 */
    bool optional;              /* it may be forbidden or not installed: that is no error, and is retried rarely */
    const char *name;           /* of the only object, or NULL. Such a cache takes no freshness_wait_now */
    bool busy;                  /* it may get hundreds of events a second */
};

struct informer *informer_start(struct kube_client *client, const struct informer_options *options);
/* Every subscription and wait must have ended. Not from one of its own subscribers. Takes NULL. */
void informer_free(struct informer *informer);

const struct object_type *informer_type(const struct informer *informer);
/* Whether the first list is complete. */
bool informer_synced(const struct informer *informer);
/* The server's message while it forbids this account to list or watch, or NULL. The store may be stale then. */
const char *informer_refusal(const struct informer *informer);
/* The time since the server last told it anything. On a quiet cluster that can be many minutes. */
duration informer_silence(const struct informer *informer);
/* The store holds every change up to this resourceVersion, and subscribers have heard of them. "" before the list. */
const char *informer_version(const struct informer *informer);
/* Whether it holds every change up to this version. While a list is being applied, it can have an object before that.
 */
bool informer_reached(const struct informer *informer, const char *version);
size_t informer_count(const struct informer *informer);
/* The kind's struct for `namespace/name`, or NULL. */
const void *informer_get(const struct informer *informer, const char *key);
/* The object after `object` in no particular order; the first for NULL. */
const void *informer_next(const struct informer *informer, const void *object);
/* A step of a walk over the keys that may take many turns of the loop, as in base/map.h. */
bool informer_scan(const struct informer *informer, struct map_scan *scan);

#define informer_for_each(item, informer, type) \
    for (const __typeof__(type) *(item) = informer_next(informer, NULL); (item); (item) = informer_next(informer, item))

/* Until informer_unsubscribe. subscription.h says what `changed` hears. */
void informer_subscribe(struct informer *informer, struct informer_subscription *subscription,
                        void (*changed)(void *context, const void *before, const void *after), void *context);

/*
 * Groups objects by a text that `value_of` borrows from each, or leaves one out for NULL. The informer owns the index,
 * and asking again with the same function gives the same one.
 */
struct informer_index *informer_index(struct informer *informer, const char *(*value_of)(const void *object));
/* For freshness.c. */
struct waiters *informer_waiters(struct informer *informer);
