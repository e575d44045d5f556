/*
 * Keeps a store equal to a collection: it lists, watches, resumes the watch, and lists again when resuming fails.
 *
 * Only the reflector changes the store. Whoever learns something of the collection by other requests tells it here.
 */
#pragma once

#include "informer/store.h"
#include "kube/watch.h"

struct reflector;

/* The collection and the store must outlive the reflector. No callback runs inside reflector_start. */
struct reflector_options {
    const struct kube_collection *collection;
    struct store *store;
    duration watch_timeout;
    bool optional; /* as in informer.h */
    /* The store's version has been set, and its subscribers have heard of every change up to it. */
    void (*advanced)(void *context);
    /* What reflector_relisting says has changed. */
    void (*relisting_changed)(void *context);
    void *context;
};

struct reflector *reflector_start(const struct reflector_options *options);
void reflector_free(struct reflector *reflector);

/* True from the moment that a list is needed until it has been applied. */
bool reflector_relisting(const struct reflector *reflector);
/* The time since the store's version was last confirmed. */
duration reflector_silence(const struct reflector *reflector);
/* The server's message while it forbids this account to list or watch, or NULL. */
const char *reflector_refusal(const struct reflector *reflector);

/* Applies an event from a second watch, unless the store has it already. */
void reflector_apply(struct reflector *reflector, const struct kube_watch_event *event);
/* The store is known to equal the collection at this version. */
void reflector_advance(struct reflector *reflector, const char *version);
/* The store is known to be wrong. */
void reflector_relist(struct reflector *reflector);
