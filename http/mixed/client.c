#include "http/mixed/client.h"

struct mixed_client {
    struct http_client interface;
    struct http_client *h1, *h2;
};

static struct mixed_client *client_of(struct http_client *interface)
{
    return container_of(interface, struct mixed_client, interface);
}

static struct http_stream *client_open(struct http_client *interface, const struct http_target *target)
{
    struct http_client *chosen = target->http2 ? client_of(interface)->h2 : client_of(interface)->h1;
    return chosen->open(chosen, target);
}

static void client_close_idle(struct http_client *interface, const char *peer)
{
    http_client_close_idle(client_of(interface)->h1, peer);
    http_client_close_idle(client_of(interface)->h2, peer);
}

static void client_forget(struct http_client *interface, const char *peer)
{
    http_client_forget(client_of(interface)->h1, peer);
    http_client_forget(client_of(interface)->h2, peer);
}

struct http_client *mixed_client_new(struct network *network, struct connection_pool *pool, struct h1_client_options h1,
                                     struct h2_client_options h2)
{
    struct mixed_client *client = memory_new(struct mixed_client);
    *client = (struct mixed_client){
        {client_open, client_close_idle, client_forget}, h1_client_new(pool, h1), h2_client_new(network, pool, h2)};
    return &client->interface;
}

void mixed_client_free(struct http_client *interface)
{
    struct mixed_client *client = client_of(interface);
    h1_client_free(client->h1);
    h2_client_free(client->h2);
    free(client);
}
