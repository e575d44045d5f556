/*
 * One term of leadership. Everything that the reconcilers remember hangs off it, is rebuilt from fresh caches when it
 * begins, and is dropped when it ends, so losing the Lease is the same as a crash.
 *
 * Modules start in order: fleet, pools, resources, tasks, cycles. All have started before the loop runs the first
 * reconcile. They stop in reverse, and stopping cancels everything in flight without a callback.
 */
#pragma once

#include "informer/informer.h"
#include "kube/events.h"

struct caches {
    struct informer *pools, *pods, *resources, *tasks, *cycles, *reports, *policies;
};

struct term {
    struct loop *loop;
    struct kube_client *client;
    struct kube_events *events;
    struct caches caches;
    const char *system_namespace;
    const struct kube_fence *fence; /* every write and every call passes it */
    bool handed_over;               /* the last leader released the Lease in good order */
    bool ending;                    /* SIGTERM came: start no Task and no cycle */
    int64_t last_epoch;
    struct list writes;

    struct fleet *fleet;
    struct pools *pools;
    struct resources *resources;
    struct tasks *tasks;
    struct cycles *cycles;
};

static inline bool term_may_act(const struct term *term)
{
    return term->fence->open(term->fence);
}
