/* HTTP/1.1 as a client: each stream has a connection to itself, which is kept for the next if both sides agree. */
#pragma once

#include "http/client.h"
#include "net/connection_pool.h"

struct h1_client_options {
    /*
     * A connection that cannot be kept is reset after its answer. An orderly close would hold the local port in
     * TIME_WAIT for a minute, and a few hundred requests a second to one server use up all ports that way.
     */
    bool reset_after_answer;
};

/* The pool must outlive it. */
struct http_client *h1_client_new(struct connection_pool *pool, struct h1_client_options options);
/* Its streams must have been closed. */
void h1_client_free(struct http_client *client);
