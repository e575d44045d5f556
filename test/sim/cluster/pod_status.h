/* Writes a Pod's status as a kubelet does. */
#pragma once

#include "test/sim/history/records.h"

enum container_phase { CONTAINER_UNPULLED, CONTAINER_RUNNING, CONTAINER_EXITED };

struct container_status {
    enum container_phase phase;
    int restarts, exit_code;
};

struct pod_status {
    const char *ip;
    struct container_status app, sidecar, other; /* the first container, a native sidecar, and any further one */
    bool ready, ended;
    instant readiness_changed_at; /* wall */
    const char *failure;          /* why the kubelet has ended it, or NULL */
};

/* Does nothing if the Pod is gone. */
void pod_status_write(struct world *world, const struct pod_record *pod, const struct pod_status *status);
/* As the node controller does for a node that has gone silent. */
void pod_status_write_unready(struct world *world, const struct pod_record *pod);
void pod_status_write_unschedulable(struct world *world, const struct pod_record *pod, const char *message);
