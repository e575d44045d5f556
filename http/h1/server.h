/* HTTP/1.x as a server: it keeps accepted connections, takes their requests one at a time, and limits every wait. */
#pragma once

#include "http/server.h"
#include "net/connection.h"

struct h1_server;

/* Takes over a connection that begins with HTTP/2's preface, which is still in its input. Runs from its `changed`. */
typedef void h1_preface_handler(void *context, struct connection *connection, const struct ip_text *ip);

struct h1_server *h1_server_new(struct network *network, const struct http_server_options *options);
/* Without a handler, the preface is a malformed request. */
void h1_server_set_preface_handler(struct h1_server *server, h1_preface_handler *handle, void *context);
/* Its streams must have been closed. Takes NULL. */
void h1_server_free(struct h1_server *server);
/*
 * Takes a connection over. Requests that are already in its input are handled from inside this call. So is the failed
 * stream of one connection too many, which is then closed.
 */
void h1_server_adopt(struct h1_server *server, struct connection *connection, const union address *peer);
/* Treats the connection as one too many. */
void h1_server_turn_away(struct h1_server *server, struct connection *connection, const union address *peer);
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
