#include "controller/handler/connection.h"

#include "base/text.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/ioctl.h>

/*
 * A request that crosses the server's closing of an idle connection is lost, and cannot be repeated. Servers allow two
 * seconds or more, so this side closes first.
 */
#define IDLE_LIMIT SECOND
#define KEEPALIVE_SECONDS 30

struct peer {
    struct map_node node;
    struct http_connections *owner;
    struct list resting; /* the most recently used first, so that surplus ones expire */
    char name[];
};

struct connection {
    uv_tcp_t socket;
    uv_connect_t connect;
    uv_write_t write;
    struct connection_user *user; /* NULL while it rests or closes */
    struct peer *peer;            /* while it rests */
    struct list_node node;
    struct timer idle;
    bool writing;
};

struct peer_name {
    char text[96];
};

static struct peer_name peer_name(const char *peer, int port)
{
    struct peer_name name;
    snprintf(name.text, sizeof name.text, "%d/%s", port, peer);
    return name;
}

static void stop_resting(struct connection *connection)
{
    struct peer *peer = connection->peer;
    connection->peer = NULL;
    timer_stop(&connection->idle);
    list_remove(&connection->node);
    if (peer && !peer->resting.length) {
        map_remove(&peer->owner->peers, &peer->node);
        free(peer);
    }
}

static void on_closed(uv_handle_t *handle)
{
    free(container_of(handle, struct connection, socket));
}

void connection_close(struct connection *connection)
{
    if (!connection)
        return;
    stop_resting(connection);
    connection->user = NULL;
    uv_close((uv_handle_t *)&connection->socket, on_closed);
}

static int descriptor_of(const struct connection *connection)
{
    int descriptor = -1;
    uv_fileno((const uv_handle_t *)&connection->socket, &descriptor);
    return descriptor;
}

bool connection_is_acknowledged(const struct connection *connection)
{
    struct tcp_info info;
    return getsockopt(descriptor_of(connection), IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
           !info.tcpi_unacked;
}

void connection_finish(struct connection *connection)
{
    int descriptor = descriptor_of(connection);
    int unsent;
    if (!connection->writing && ioctl(descriptor, TIOCOUTQ, &unsent) == 0 && !unsent)
        setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    connection_close(connection);
}

static void on_idle(struct timer *timer)
{
    connection_close(container_of(timer, struct connection, idle));
}

static void lend_buffer(UNUSED uv_handle_t *handle, UNUSED size_t wanted, uv_buf_t *buffer)
{
    static char shared[64 * 1024];
    *buffer = uv_buf_init(shared, sizeof shared);
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer)
{
    struct connection *connection = container_of(stream, struct connection, socket);
    if (count == 0)
        return;
    if (!connection->user)
        connection_close(connection);
    else if (count < 0)
        connection->user->ended(connection->user, (int)count);
    else
        connection->user->received(connection->user, (struct slice){buffer->base, (size_t)count});
}

static void on_connect(uv_connect_t *request, int status)
{
    struct connection *connection = container_of(request, struct connection, connect);
    if (!connection->user)
        return;
    if (status == 0)
        status = uv_read_start((uv_stream_t *)&connection->socket, lend_buffer, on_read);
    connection->user->connected(connection->user, status);
}

struct connection *connection_open(struct loop *loop, const union address *address, struct connection_user *user,
                                   int *status)
{
    struct connection *connection = memory_new(struct connection);
    connection->user = user;
    timer_init(&connection->idle, loop_process(loop), on_idle);
    uv_tcp_init(loop_uv(loop), &connection->socket);
    uv_tcp_nodelay(&connection->socket, 1);
    uv_tcp_keepalive(&connection->socket, 1, KEEPALIVE_SECONDS);
    *status = uv_tcp_connect(&connection->connect, &connection->socket, &address->any, on_connect);
    if (*status == 0)
        return connection;
    connection_close(connection);
    return NULL;
}

/* The loop may not have seen the peer's close yet. */
static bool is_quiet(const struct connection *connection)
{
    char byte;
    return recv(descriptor_of(connection), &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN;
}

struct connection *connection_take(struct http_connections *connections, const char *peer, int port,
                                   struct connection_user *user)
{
    struct peer_name name = peer_name(peer, port);
    for (struct peer *found; (found = map_get(&connections->peers, name.text, struct peer, node));) {
        struct connection *connection = list_first(&found->resting, struct connection, node);
        bool fresh = clock_monotonic(connection->idle.process) < connection->idle.due;
        stop_resting(connection);
        if (fresh && is_quiet(connection)) {
            connection->user = user;
            return connection;
        }
        connection_close(connection);
    }
    return NULL;
}

/* A peer may answer and close before it has read everything, so the reading side decides what happened. */
static void on_written(uv_write_t *request, UNUSED int status)
{
    container_of(request, struct connection, write)->writing = false;
}

void connection_send(struct connection *connection, struct slice bytes)
{
    uv_buf_t buffer = uv_buf_init((char *)bytes.data, (unsigned)bytes.length);
    /* A queued write counts as unfinished until the next turn of the loop, and a quick answer comes before that. */
    int written = uv_try_write((uv_stream_t *)&connection->socket, &buffer, 1);
    size_t done = (size_t)MAX(written, 0);
    if (done == bytes.length)
        return;
    buffer = uv_buf_init(buffer.base + done, (unsigned)(bytes.length - done));
    connection->writing = uv_write(&connection->write, (uv_stream_t *)&connection->socket, &buffer, 1, on_written) == 0;
}

void connection_keep(struct connection *connection, struct http_connections *connections, const char *peer, int port)
{
    if (connection->writing) {
        connection_close(connection);
        return;
    }
    struct peer_name name = peer_name(peer, port);
    struct peer *found = map_get(&connections->peers, name.text, struct peer, node);
    if (!found) {
        size_t size = strlen(name.text) + 1;
        found = memory_zeroed(sizeof *found + size);
        found->owner = connections;
        connections->peers.seed = &connection->idle.process->hash_seed;
        map_insert(&connections->peers, &found->node, memcpy(found->name, name.text, size));
    }
    connection->user = NULL;
    connection->peer = found;
    list_prepend(&found->resting, &connection->node);
    timer_start(&connection->idle, IDLE_LIMIT);
}

void http_connections_close(struct http_connections *connections)
{
    map_for_each(peer, &connections->peers, struct peer, node) {
        list_for_each(connection, &peer->resting, struct connection, node)
            connection_close(connection);
    }
}
