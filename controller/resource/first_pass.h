/*
 * Has every key reconciled once when a term begins. Keys on their way to or from an instance are enqueued at once. The
 * rest follow a few at a time, so that neither the loop nor a new key waits for all of them.
 */
#pragma once

#include "controller/fleet/fleet.h"
#include "controller/runtime/reconciler.h"

struct first_pass;

/* Has the cache keep the index that the pass needs. Otherwise the first pass builds it, in one step. */
void first_pass_prepare(struct informer *resources);
/* From now on, the caller must enqueue each resource and binding that changes. */
struct first_pass *first_pass_start(const struct runtime *runtime, const struct fleet *fleet,
                                    struct reconciler *reconciler);
void first_pass_free(struct first_pass *pass);
