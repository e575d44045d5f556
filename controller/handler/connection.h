/* The TCP connections under http.h, and their rest between exchanges. */
#pragma once

#include "base/address.h"
#include "controller/handler/http.h"

struct connection;

/* Callbacks run from the loop, and may close or keep the connection. */
struct connection_user {
    /* `status` is 0 or a libuv error. */
    void (*connected)(struct connection_user *user, int status);
    void (*received)(struct connection_user *user, struct slice bytes);
    /* `status` is UV_EOF or another libuv error. */
    void (*ended)(struct connection_user *user, int status);
};

/* NULL with a libuv error in `*status` if it fails at once. */
struct connection *connection_open(struct loop *loop, const union address *address, struct connection_user *user,
                                   int *status);
/* A connection to this peer and port that is still open as far as the kernel knows, or NULL. */
struct connection *connection_take(struct http_connections *connections, const char *peer, int port,
                                   struct connection_user *user);
/* Borrows the bytes until the connection is kept or closed. A failure shows as the end of the connection. */
void connection_send(struct connection *connection, struct slice bytes);
/* Lets it rest for the next exchange. */
void connection_keep(struct connection *connection, struct http_connections *connections, const char *peer, int port);
/* Whether the peer's kernel has acknowledged all that was sent to it so far. */
bool connection_is_acknowledged(const struct connection *connection);
/*
 * Closes it after a whole answer, with a reset if nothing is left to send. An orderly close would hold the local port
 * in TIME_WAIT for a minute, and a few hundred calls a second use up all ports that way.
 */
void connection_finish(struct connection *connection);
/* Takes NULL. */
void connection_close(struct connection *connection);
