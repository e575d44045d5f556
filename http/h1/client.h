/* HTTP/1.1 as a client: each stream has a connection to itself, which is kept for the next if both sides agree. */
#pragma once

#include "http/client.h"
#include "net/connection_pool.h"

/* No server closes a connection for idleness this soon. */
#define H1_SURELY_OPEN 500

struct h1_client_options {
    /*
     * A request that crosses the server's closing of an idle connection is lost. So one that is not repeatable takes no
     * connection that has been idle for longer than this.
     */
    duration surely_open;
};

/* The pool must outlive it. */
struct http_client *h1_client_new(struct connection_pool *pool, struct h1_client_options options);
/* Its streams must have been closed. */
void h1_client_free(struct http_client *interface);
