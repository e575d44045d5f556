/*
 * The claims on a pool's Pods that their KeyedResources do not show yet. They tell where a new key is, one write before
 * its status does. An entry lasts until the status has caught up or the claim has gone, so there are few.
 */
#pragma once

#include "gateway/routing/context.h"

struct early_claims;
struct pod;
struct resource;

/* `changed` hears of each key whose answer below has changed by a Pod. It runs inside early_claims_observe_pod. */
struct early_claims *early_claims_new(const struct pool_context *context, void (*changed)(void *owner, const char *key),
                                      void *owner);
void early_claims_free(struct early_claims *claims);
/* Two versions of one Pod. Either may be NULL. */
void early_claims_observe_pod(struct early_claims *claims, const struct pod *before, const struct pod *after);
void early_claims_observe_resource(struct early_claims *claims, const struct resource *resource);
/* How many of the pool's Pending keys have an open claim, and so wait for nothing. */
int early_claims_count_open(const struct early_claims *claims);
/* The UID of the Pod that has such a claim of this key, or NULL. Also NULL if a late write has given it two (G1). */
const char *early_claims_find(const struct early_claims *claims, const char *key);
