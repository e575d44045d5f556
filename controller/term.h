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

#define CACHE_COUNT 7

struct caches {
    union {
        struct {
            struct informer *pools, *pods, *resources, *tasks, *cycles, *reports, *policies;
        };
        struct informer *all[CACHE_COUNT];
    };
};

struct term {
    struct process *process;
    struct loop *loop;
    struct kube_client *client;
    struct kube_events *events;
    struct caches caches;
    const char *namespace; /* the only one watched, or NULL */
    const char *system_namespace;
    const struct kube_fence *fence; /* every write and every call passes it */
    bool ending;                    /* SIGTERM came: start no Task and no cycle */
    instant settled_at;             /* and they have ended: create no pod either */
    int64_t last_epoch;
    struct list writes;

    struct call_limits *call_limits;
    struct fleet *fleet;
    struct pools *pools;
    struct resources *resources;
    struct tasks *tasks;
    struct cycles *cycles;
};

/* Starts the modules on a copy of `settings`, whose caches must be fresh. */
struct term *term_begin(const struct term *settings);
/* Call it again and again after SIGTERM, until it says that the Lease can go without losing anything. */
bool term_wind_down(struct term *term);
void term_end(struct term *term);

static inline bool term_may_act(const struct term *term)
{
    return term->fence->open(term->fence);
}
