/* The gateway role: proxies requests to instances, routing from its caches. */
#pragma once

#include "base/flags.h"
#include "informer/informer.h"

struct gateway;

struct gateway_settings {
    const char *listen, *domain;
    duration shutdown_delay, shutdown_timeout;
    duration header_timeout, idle_timeout, stall_timeout, answer_timeout;
    int max_connections;
    bool access_log;
};

#define GATEWAY_MAX_FLAGS 16

/* Fills in the defaults, describes a flag for each setting in `flags`, and returns how many there are. */
size_t gateway_flags(struct gateway_settings *settings, struct flag flags[GATEWAY_MAX_FLAGS]);

/* All of it outlives the gateway. The informers may not have synced yet. */
struct gateway_options {
    const struct gateway_settings *settings;
    struct loop *loop;
    struct kube_client *client;
    struct informer *pools, *pods, *resources;
    const char *namespace; /* the only one watched, or NULL */
    const char *system_namespace;
};

struct gateway *gateway_start(const struct gateway_options *options, struct error *error);
bool gateway_ready(const struct gateway *gateway);
/* Finishes its requests, records their activity, and then calls `done` from the loop, within a bounded time. */
void gateway_shut_down(struct gateway *gateway, void (*done)(void *context), void *context);
/* At any time. Takes NULL. */
void gateway_free(struct gateway *gateway);
