/* The controller role: runs the reconcilers for as long as it leads. */
#pragma once

#include "controller/runtime/runtime.h"

struct controller;
struct socket_driver;

/* All of it outlives the controller. The informers may not have synced yet. */
struct controller_options {
    struct kube_client *client;
    struct caches caches;
    const char *namespace; /* the only one watched, or NULL */
    const char *system_namespace;
    bool leader_elect;
    const char *host_name; /* names this process in the Lease */
    struct socket_driver *sockets;
    const char *agent_image; /* or NULL */
};

struct controller *controller_start(const struct controller_options *options);
/* Finishes what would otherwise be lost, releases the Lease, and calls `done` from the loop, within a bounded time. */
void controller_shut_down(struct controller *controller, void (*done)(void *context), void *context);
/* At any time. Takes NULL. */
void controller_free(struct controller *controller);
