/*
 * Cleartext HTTP/2 as a client. The streams to a peer share a connection, and get another when that is full or ending.
 *
 * A stream opens only once the server has sent its SETTINGS, so nothing is sent past its limit or to a server of
 * another protocol. A stream counts as `reused` if it did not wait for that, and `new_connection` asks for one that
 * does.
 */
#pragma once

#include "http/client.h"
#include "net/connection_pool.h"

struct h2_client_options {
    duration idle_timeout;
    /* Or NULL. The peer has ended a connection. Runs from the loop. */
    void (*dropped)(void *context, const char *peer);
    void *context;
};

/* The network and the pool must outlive it. Every target must name its peer. */
struct http_client *h2_client_new(struct network *network, struct connection_pool *pool,
                                  struct h2_client_options options);
/* Its streams must have been closed. */
void h2_client_free(struct http_client *interface);
