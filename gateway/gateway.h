/* The gateway role: puts the listener, HTTP, the proxy and routing together, and starts and stops them in order. */
#pragma once

#include "gateway/settings.h"
#include "informer/informer.h"
#include "net/socket.h"

struct fetcher;
struct gateway;

/* All of it outlives the gateway. The informers may not have synced yet. */
struct gateway_options {
    const struct gateway_settings *settings;
    struct socket_driver *sockets;
    struct fetcher *fetcher; /* may be NULL without --jwks-hosts */
    size_t max_descriptors;  /* the process's limit on open files */
    struct kube_client *client;
    struct informer *pools, *pods, *resources;
    const char *namespace; /* the only one watched, or NULL */
    const char *system_namespace;
    const char *host_name;
    const char *pod_name, *pod_uid; /* of the gateway's own Pod, or NULL */
};

struct gateway *gateway_start(const struct gateway_options *options, struct error *error);
/* Whether a Service should send it new connections. */
bool gateway_ready(const struct gateway *gateway);
/* Finishes its requests, records their activity, and then calls `done` from the loop, within a bounded time. */
void gateway_shut_down(struct gateway *gateway, void (*done)(void *context), void *context);
/* At any time. Takes NULL. */
void gateway_free(struct gateway *gateway);
