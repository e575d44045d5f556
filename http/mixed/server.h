/*
 * HTTP/1.x and cleartext HTTP/2 on one port, under one limit on connections. A connection is HTTP/2 if it begins with
 * that version's preface. The calls are those of http/h1/server.h and http/h2/server.h, for both at once.
 */
#pragma once

#include "http/server.h"
#include "net/connection.h"

struct mixed_server;

struct mixed_server *mixed_server_new(struct network *network, const struct http_server_options *options);
void mixed_server_free(struct mixed_server *server);
/* One too many is answered in HTTP/1.1, since it has not sent anything yet. */
void mixed_server_adopt(struct mixed_server *server, struct connection *connection, const union address *peer);
size_t mixed_server_connections(const struct mixed_server *server);
/* Those that have not had their whole answer. */
size_t mixed_server_requests(const struct mixed_server *server);
bool mixed_server_shed(struct mixed_server *server);

void mixed_server_stop_keep_alive(struct mixed_server *server);
void mixed_server_hurry(struct mixed_server *server);
void mixed_server_close_unused(struct mixed_server *server);
