/* Cleartext HTTP/2 as a server: it keeps connections, hands over their streams, and limits every wait. */
#pragma once

#include "http/server.h"
#include "net/connection.h"

struct h2_server;

/* `max_connections` limits the streams of all connections together. The caller limits the connections. */
struct h2_server *h2_server_new(struct network *network, const struct http_server_options *options);
/* Its streams must have been closed. */
void h2_server_free(struct h2_server *server);
/* Takes over a connection and the input that it has. Call it from the loop, because it may hand streams over. */
void h2_server_adopt(struct h2_server *server, struct connection *connection, const struct ip_text *ip);
size_t h2_server_connections(const struct h2_server *server);
size_t h2_server_streams(const struct h2_server *server);
/* Closes the connection that has been idle for longest, unless a request may be on its way. */
bool h2_server_shed(struct h2_server *server);

/* The steps of shutting down. The first sends GOAWAY on the connections that it has now. */
void h2_server_stop_keep_alive(struct h2_server *server);
/* Sends GOAWAY on all connections, later ones too. */
void h2_server_hurry(struct h2_server *server);
/* Closes every connection that has no stream. */
void h2_server_close_unused(struct h2_server *server);
