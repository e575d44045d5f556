/*
 * Carries one HTTP upgrade to the API server for libwebsockets.
 *
 * libwebsockets blocks on name lookups, knows fewer proxies than kubectl, and has TLS settings of its own. So libcurl
 * makes the connection, exactly as for any other call, and libwebsockets speaks plainly to a private Unix socket. On
 * the way, the request line is replaced and the user's headers are added.
 */
#pragma once

#include "kube/transport/curl/connector.h"
#include "kube/transport/exec_transport.h"

struct tunnel;

struct tunnel_request {
    const char *target; /* path and query; borrowed */
    void *context;
    /* Asked right before the request is written. False makes the tunnel fail. */
    bool (*may_send)(void *context);
    /*
     * The server is connected. Connect to this abstract Unix address, in libwebsockets' spelling, before returning.
     */
    void (*connected)(void *context, const char *address);
    /* The tunnel failed before the server had switched protocols. Later failures simply close the Unix socket. */
    void (*failed)(void *context, const struct kube_channels_end *end);
};

/* Callbacks run from the loop, and must not close the tunnel. */
struct tunnel *tunnel_open(struct connector *connector, const struct tunnel_request *request);
/* Takes NULL. */
void tunnel_close(struct tunnel *tunnel);
