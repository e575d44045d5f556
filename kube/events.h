/*
 * Kubernetes Events, at best effort: repeats are counted, each object is rate-limited, and a full queue drops.
 * Namespaces, and the kinds in each, share the queue fairly.
 */
#pragma once

#include "kube/client.h"

struct kube_events;

enum event_type { EVENT_NORMAL, EVENT_WARNING };

struct kube_events *kube_events_new(struct kube_client *client, const char *component, const struct kube_fence *fence);
/* Drops what has not been sent. */
void kube_events_free(struct kube_events *events);
PRINTF_LIKE(5)
void kube_event(struct kube_events *events, const struct object *about, enum event_type type, const char *reason,
                const char *format, ...);
