/* Joins a network, its kept connections and an HTTP/1 client. */
#include "controller/pod_client.h"

#include "controller/handler/pod_request.h"
#include "http/h1/client.h"

/* A call to a pod that has vanished ends after twice this time. */
#define SILENCE (20 * SECOND)

struct pod_client {
    struct network *network;
    struct connection_pool *connections;
    struct http_client *http;
};

struct pod_client *pod_client_new(struct process *process, struct socket_driver *sockets)
{
    struct pod_client *client = memory_new(struct pod_client);
    client->network = network_new(process, sockets);
    client->connections = connection_pool_new(
        client->network, &(struct connection_pool_options){POD_CONNECTION_IDLE_LIMIT, SILENCE, .verify_idle = true});
    client->http = h1_client_new(client->connections, (struct h1_client_options){POD_CONNECTION_IDLE_LIMIT});
    return client;
}

void pod_client_free(struct pod_client *client)
{
    h1_client_free(client->http);
    connection_pool_free(client->connections);
    network_free(client->network);
    free(client);
}

struct http_client *pod_client_http(const struct pod_client *client)
{
    return client->http;
}
