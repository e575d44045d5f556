/*
 * Replaces a store's contents by a fresh list. The list goes to a side buffer, and only a complete one is applied, in
 * short steps between which the loop runs. Nothing else may change the store meanwhile.
 */
#pragma once

#include "informer/source.h"
#include "informer/store.h"

struct relist {
    struct store *store;
    /* On success the store equals the list, whose version is `listing.version`. */
    void (*done)(struct relist *relist, const struct kube_response *response);

    struct listing listing;
    struct map listed;
    struct list changes;
    const struct map_node *unswept; /* the next of the store's objects to look for in the list */
    struct timer step;
    unsigned failures;
};

void relist_init(struct relist *relist, const struct source *source, struct store *store,
                 void (*done)(struct relist *relist, const struct kube_response *response));
void relist_start(struct relist *relist);
void relist_stop(struct relist *relist);
