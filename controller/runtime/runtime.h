/*
 * What every part of the controller works with during one term of leadership.
 *
 * controller/term.c owns it and sets its members. Modules only read it, and it outlives them all.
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

struct runtime {
    struct process *process;
    struct http_client *pod_client;
    struct kube_client *client;
    struct kube_events *events;
    struct writer *writer;
    struct sandbox_setup *sandbox_setup;
    struct caches caches;
    const char *agent_image; /* or NULL */
    const char *namespace;   /* the only one watched, or NULL */
    const char *system_namespace;
    const struct kube_fence *fence; /* every write and every call passes it */
    bool ending;                    /* SIGTERM has come. No Task or cycle starts after this. */
    bool settled;                   /* The last Task and cycle have ended since. No pod is created after this. */
};

/* Whether this process still leads. */
static inline bool runtime_may_act(const struct runtime *runtime)
{
    return runtime->fence->open(runtime->fence);
}
