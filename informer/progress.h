/*
 * The progress requester. While someone waits for a cache, it makes the store advance, or proves that the store is
 * current. progress_plan.h decides when, and this sends the requests. Without waits it has no timer and sends nothing.
 */
#pragma once

#include "informer/reflector.h"
#include "informer/waiters.h"

struct progress;

/* All four must outlive it. */
struct progress *progress_new(const struct kube_collection *collection, const struct store *store,
                              struct reflector *reflector, struct waiters *waiters);
void progress_free(struct progress *progress);
/* The waiters' demand or the reflector's state has changed. Acts from the loop, never from inside this call. */
void progress_reconsider(struct progress *progress);
