/*
 * Replaces a store's objects by a fresh list. The list goes to a side buffer, and only a complete one is applied, in
 * short steps between which the loop runs. Nothing else may change the store meanwhile.
 *
 * The callback runs once, from the loop, unless the relist is stopped first. The handle is void after either.
 */
#pragma once

#include "informer/store.h"
#include "kube/collection.h"

struct relist;

/* On success the store's objects are those of `version`. Setting the store's version is left to the caller. */
typedef void relist_callback(void *context, const struct kube_response *response, const char *version);

struct relist *relist_start(const struct kube_collection *collection, struct store *store, duration answer_within,
                            relist_callback *done, void *context);
/* Takes NULL. */
void relist_stop(struct relist *relist);
