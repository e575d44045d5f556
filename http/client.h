/* Opens streams to servers, in whichever version of HTTP implements it. It never sends anything twice. */
#pragma once

#include "http/stream.h"

struct http_target {
    const char *peer; /* names the server, because an address can pass to another. NULL for a connection of its own */
    const char *ip;
    int port;
    duration connect_timeout;
    bool repeatable;     /* the caller would send it again, so it may take a connection that the peer may be closing */
    bool new_connection; /* no kept one will do */
    /*
     * A connection that cannot be kept is reset after a whole answer. An orderly close would hold the local port in
     * TIME_WAIT for a minute, and a few hundred requests a second to one server use up all ports that way.
     */
    bool reset_after_answer;
    bool paced; /* new connections to the peer take turns, so that a burst does not overflow a short accept queue */
    bool http2; /* for a client that has both versions */
};

/* Each implementation embeds this in a struct of its own. */
struct http_client {
    struct http_stream *(*open)(struct http_client *client, const struct http_target *target);
    void (*close_idle)(struct http_client *client, const char *peer);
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

static inline void http_client_close_idle(struct http_client *client, const char *peer)
{
    client->close_idle(client, peer);
}

/* Closes the idle connections to a peer, and fails the streams that are queued for it. */
static inline void http_client_forget(struct http_client *client, const char *peer)
{
    client->forget(client, peer);
}
