/* Opens streams to servers, in whichever version of HTTP implements it. It never sends anything twice. */
#pragma once

#include "http/stream.h"

struct http_target {
    const char *peer; /* names the server, because an address can pass to another. NULL for a connection of its own */
    const char *ip;
    int port;
    duration max_idle; /* of a kept connection that will do; 0 for a new one */
    duration connect_timeout;
    bool paced; /* new connections to the peer take turns, so that a burst does not overflow a short accept queue */
};

/* Each implementation embeds this in a struct of its own. */
struct http_client {
    struct http_stream *(*open)(struct http_client *client, const struct http_target *target);
    void (*forget)(struct http_client *client, const char *peer);
};

/* The stream may be open, on its way or failed already. Write the request's head once it is open. */
static inline struct http_stream *http_client_open(struct http_client *client, const struct http_target *target,
                                                   void (*changed)(void *context), void *context)
{
    struct http_stream *stream = client->open(client, target);
    http_stream_set_owner(stream, changed, context);
    return stream;
}

/* Closes the idle connections to a peer, and fails the streams that are queued for it. */
static inline void http_client_forget(struct http_client *client, const char *peer)
{
    client->forget(client, peer);
}
