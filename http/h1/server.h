/* HTTP/1.x as a server: it keeps accepted connections, takes their requests one at a time, and limits every wait. */
#pragma once

#include "http/server.h"
#include "net/connection.h"

struct h1_server;

struct h1_server_options {
    size_t max_connections;
    duration header_timeout; /* for a request's head, and for a new connection's first byte */
    duration idle_timeout;   /* between requests */
    duration stall_timeout;  /* for a client that does not read its answer */
    http_request_handler *handle;
    void *context;
};

struct h1_server *h1_server_new(struct network *network, const struct h1_server_options *options);
/* Its streams must have been closed. Takes NULL. */
void h1_server_free(struct h1_server *server);
/* Takes a connection over. One too many gets a failed stream at once, from inside this call, and is closed. */
void h1_server_adopt(struct h1_server *server, struct connection *connection, const union address *peer);
size_t h1_server_connections(const struct h1_server *server);
/* Those of them that are in the middle of a request or an answer. */
size_t h1_server_busy(const struct h1_server *server);
/* Closes the connection that has been idle for longest, unless a request may be on its way. */
bool h1_server_shed(struct h1_server *server);

/* The steps of shutting down. From the first on, each answer ends its connection. */
void h1_server_stop_keep_alive(struct h1_server *server);
/* Idle connections get only a moment more. */
void h1_server_hurry(struct h1_server *server);
/* Closes every connection that has no stream. */
void h1_server_close_unused(struct h1_server *server);
