#include "http/mixed/server.h"

#include "http/h1/server.h"
#include "http/h2/server.h"

struct mixed_server {
    struct h1_server *h1;
    struct h2_server *h2;
    size_t max_connections;
};

static void on_preface(void *h2, struct connection *connection, const struct ip_text *ip)
{
    h2_server_adopt(h2, connection, ip);
}

struct mixed_server *mixed_server_new(struct network *network, const struct http_server_options *options)
{
    struct mixed_server *server = memory_new(struct mixed_server);
    *server = (struct mixed_server){h1_server_new(network, options), h2_server_new(network, options),
                                    options->max_connections};
    h1_server_set_preface_handler(server->h1, on_preface, server->h2);
    return server;
}

void mixed_server_free(struct mixed_server *server)
{
    h1_server_free(server->h1);
    h2_server_free(server->h2);
    free(server);
}

void mixed_server_adopt(struct mixed_server *server, struct connection *connection, const union address *peer)
{
    if (mixed_server_connections(server) < server->max_connections || mixed_server_shed(server))
        h1_server_adopt(server->h1, connection, peer);
    else
        h1_server_turn_away(server->h1, connection, peer);
}

size_t mixed_server_connections(const struct mixed_server *server)
{
    return h1_server_connections(server->h1) + h2_server_connections(server->h2);
}

size_t mixed_server_requests(const struct mixed_server *server)
{
    return h1_server_busy(server->h1) + h2_server_streams(server->h2);
}

bool mixed_server_shed(struct mixed_server *server)
{
    return h1_server_shed(server->h1) || h2_server_shed(server->h2);
}

void mixed_server_stop_keep_alive(struct mixed_server *server)
{
    h1_server_stop_keep_alive(server->h1);
    h2_server_stop_keep_alive(server->h2);
}

void mixed_server_hurry(struct mixed_server *server)
{
    h1_server_hurry(server->h1);
    h2_server_hurry(server->h2);
}

void mixed_server_close_unused(struct mixed_server *server)
{
    h1_server_close_unused(server->h1);
    h2_server_close_unused(server->h2);
}
