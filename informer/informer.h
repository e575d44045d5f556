/*
 * A cache of one kind, kept current by list and watch.
 *
 * Objects are borrowed until the loop next runs; keep one longer with object_retain.
 */
#pragma once

#include "kube/client.h"

struct informer;

struct informer_options {
    const struct object_type *type;
    const char *namespace;      /* NULL for all, and for a kind without namespaces, whose keys are `/name` */
    const char *label_selector; /* or NULL */
    duration watch_timeout;     /* a watch lasts between this and twice this: 3 minutes if 0 */
    bool optional;              /* the account may lack the right to it: a refusal is no error, and is retried rarely */
};

struct informer *informer_start(struct kube_client *client, const struct informer_options *options);
/* Every subscription and wait must have ended. Not from one of its own subscribers. Takes NULL. */
void informer_free(struct informer *informer);

const struct object_type *informer_type(const struct informer *informer);
/* Whether the first list is complete. */
bool informer_synced(const struct informer *informer);
/* The server's message while it forbids this account to list or watch the kind, or NULL. The store may be stale then.
 */
const char *informer_refusal(const struct informer *informer);
/* The store holds every change up to this resourceVersion, and subscribers have heard of them. "" before the list. */
const char *informer_version(const struct informer *informer);
size_t informer_count(const struct informer *informer);
/* The kind's struct for `namespace/name`, or NULL. */
const void *informer_get(const struct informer *informer, const char *key);
/* The object after `object` in no particular order; the first for NULL. */
const void *informer_next(const struct informer *informer, const void *object);

#define informer_for_each(item, informer, type) \
    for (const __typeof__(type) *(item) = informer_next(informer, NULL); (item); (item) = informer_next(informer, item))

/*
 * Hears each later change after the store and its indexes show it. `before` is NULL for an addition and `after` for a
 * removal. Both have the same UID: an object that was deleted and made again is a removal, then an addition. During a
 * call, informer_version already covers the change if it came from a watch.
 */
struct informer_subscription {
    struct list_node node;
    void (*changed)(void *context, const void *before, const void *after);
    void *context;
};

void informer_subscribe(struct informer *informer, struct informer_subscription *subscription,
                        void (*changed)(void *context, const void *before, const void *after), void *context);
/* Takes a zeroed subscription too. */
void informer_unsubscribe(struct informer_subscription *subscription);

/*
 * Groups objects by a text that `value_of` borrows from each, or leaves one out for NULL. The informer owns the index,
 * and asking again with the same function gives the same one.
 */
struct informer_index;
struct informer_index *informer_index(struct informer *informer, const char *(*value_of)(const void *object));
size_t informer_index_count(const struct informer_index *index, const char *value);
void informer_index_each(const struct informer_index *index, const char *value,
                         void (*visit)(void *context, const void *object), void *context);
