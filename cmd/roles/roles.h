/* The controller and the gateway of one process, on one client and one set of caches. The simulation runs these too. */
#pragma once

#include "gateway/settings.h"
#include "kube/client.h"
#include "net/socket.h"

struct fetcher;
struct roles;

/* All that it points to outlives the roles. */
struct roles_options {
    bool controller, leader_elect;
    const struct gateway_settings *gateway; /* NULL for no gateway */
    struct kube_client *client;
    struct socket_driver *sockets;
    struct fetcher *fetcher; /* may be NULL without --jwks-hosts */
    size_t max_descriptors;
    const char *namespace; /* the only one watched, or NULL */
    const char *system_namespace;
    const char *agent_image; /* or NULL */
    const char *host_name;
    const char *pod_name, *pod_uid; /* of the process's own Pod, or NULL */
};

struct roles *roles_start(const struct roles_options *options, struct error *error);
/* Why a Service should send this process nothing, or NULL. */
const char *roles_not_ready(const struct roles *roles);
/* Stops both in order, and calls `done` from the loop, within a bounded time. */
void roles_shut_down(struct roles *roles, void (*done)(void *context), void *context);
/* At any time. Takes NULL. */
void roles_free(struct roles *roles);
