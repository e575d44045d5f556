#include "test/sim/cluster/app_server.h"

#include "base/text.h"
#include "test/sim/cluster/agent.h"
#include "test/sim/core/table.h"
#include "test/sim/net/peer.h"

#include <stdio.h>

static const int ports[] = {APP_PORT, HANDLER_PORT, AGENT_PORT};

struct app_server {
    struct world *world;
    struct app *app;
    struct socket *listeners[ARRAY_LENGTH(ports)];
    struct list connections;
    struct table operations;
    duration keep_alive; /* 0 closes each connection after its answer */
};

struct app_connection {
    struct list_node node;
    struct app_server *server;
    struct socket *socket;
    struct peer *peer;
    struct app_job *job; /* that it waits for */
    bool is_request, streams, to_agent;
    const char *files; /* the agent's answer */
    instant idle_since;
};

/* A Task that was answered with 202. */
struct operation {
    struct map_node node;
    struct app_job *job;
    int status;
    const char *result;
};

static void hang_up(struct app_connection *connection)
{
    peer_close(connection->peer);
    list_remove(&connection->node);
}

static void close_if_idle(void *context)
{
    struct app_connection *connection = context;
    if (!connection->job && connection->server->world->now >= connection->idle_since + connection->server->keep_alive)
        hang_up(connection);
}

static void rest(struct app_connection *connection)
{
    struct app_server *server = connection->server;
    connection->idle_since = server->world->now;
    if (!server->keep_alive)
        hang_up(connection);
    else if (server->keep_alive < NEVER)
        later(server->world->host, server->keep_alive, close_if_idle, connection);
}

static const char *connection_field(const struct app_connection *connection)
{
    return connection->server->keep_alive ? "" : "Connection: close\r\n";
}

static void answer(struct app_connection *connection, int status, const char *fields, const char *body)
{
    peer_send(connection->peer, "HTTP/1.1 %d Status\r\n%s%sContent-Length: %zu\r\n\r\n%s", status, fields,
              connection_field(connection), strlen(body), body);
    rest(connection);
}

static void on_job_done(void *context, enum app_outcome outcome, const char *result)
{
    struct app_connection *connection = context;
    connection->job = NULL;
    if (outcome == APP_JOB_KILLED)
        return;
    if (!connection->streams) {
        answer(connection, outcome == APP_JOB_SUCCEEDED ? 200 : 500, "",
               connection->to_agent ? connection->files : result);
        return;
    }
    peer_send(connection->peer, "%zx\r\n%s\r\n0\r\n\r\n", strlen(result), result);
    rest(connection);
}

static void on_operation_done(void *context, enum app_outcome outcome, const char *result)
{
    struct operation *operation = context;
    operation->status = outcome == APP_JOB_SUCCEEDED ? 200 : 500;
    operation->result = result;
}

static void begin_operation(struct app_connection *connection, struct work work)
{
    struct app_server *server = connection->server;
    struct operation *operation = table_at(&server->operations, "/jobs/%d.%d", work.script.id, (int)work.attempt);
    operation->job = app_run(server->app, work, NULL, on_operation_done, operation);
    answer(connection, 202, world_format(server->world, "Location: %s\r\n", operation->node.key), "");
}

static void poll_operation(struct app_connection *connection, const struct peer_message *message)
{
    struct operation *operation = table_at(&connection->server->operations, "%s", message->target);
    if (operation->job && text_equal(message->method, "DELETE")) {
        app_job_abort(operation->job);
        operation->job = NULL;
    }
    if (!operation->job)
        answer(connection, 404, "", "");
    else
        answer(connection, operation->status ? operation->status : 202, "", operation->status ? operation->result : "");
}

static const char *read_field(const void *message, const char *name)
{
    char field[32];
    snprintf(field, sizeof field, "Berth-%s", name);
    return peer_field(message, field);
}

static void begin_work(struct app_connection *connection, const struct peer_message *message)
{
    struct app_server *server = connection->server;
    connection->is_request = !read_field(message, "Call");
    struct work work = app_describe(server->app, read_field, message,
                                    connection->is_request ? strrchr(message->target, '/') + 1 : message->body);
    work.sender = tcp_peer_host(connection->socket);
    work.sent_at = tcp_peer_sent_at(connection->socket);
    work.repeatable = text_equal(message->method, "GET");
    work.long_lived = connection->is_request && !text_has_prefix(message->target, "/work/");
    if (connection->to_agent)
        connection->files = agent_serve(server->world, &work, message);
    if (work.kind == WORK_TASK && text_equal(message->target, "/async")) {
        begin_operation(connection, work);
        return;
    }
    connection->streams = text_has_prefix(message->target, "/stream/");
    if (connection->streams) {
        peer_send(connection->peer,
                  "HTTP/1.1 200 OK\r\n%sContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n",
                  connection_field(connection));
    } else if (text_has_prefix(message->target, "/socket/")) {
        peer_send(connection->peer, "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
        work.script.takes = HOUR; /* its client ends it */
    }
    connection->job = app_run(server->app, work, read_field(message, "Step"), on_job_done, connection);
}

static void on_message(void *context, const struct peer_message *message)
{
    struct app_connection *connection = context;
    const char *meant = read_field(message, "Instance-UID");
    if (text_equal(message->target, "/healthz")) {
        answer(connection, 200, "", "");
    } else if (connection->to_agent &&
               !agent_admits(connection->server->world, app_pod(connection->server->app), message)) {
        tally(connection->server->world, WRONG_PODS);
        answer(connection, 401, "", "this is another agent");
    } else if (!text_equal(meant, app_pod(connection->server->app)->node.key)) {
        tally(connection->server->world, WRONG_PODS);
        answer(connection, 421, "", "this is another pod");
    } else if (text_has_prefix(message->target, "/jobs/")) {
        poll_operation(connection, message);
    } else {
        begin_work(connection, message);
    }
}

/* Like most apps, it finishes a handler's work although the caller has gone. */
static void on_ended(void *context)
{
    struct app_connection *connection = context;
    list_remove(&connection->node);
    if (connection->job && connection->is_request)
        app_job_abort(connection->job);
    else if (connection->job)
        app_job_leave(connection->job);
}

static void on_connection(void *context, UNUSED int events)
{
    static const struct peer_callbacks callbacks = {on_message, on_ended};
    struct app_server *server = context;
    for (size_t i = 0; i < ARRAY_LENGTH(server->listeners) && server->listeners[i]; i++) {
        union address from;
        for (struct socket *socket; (socket = server->listeners[i]->driver->accept(server->listeners[i], &from));) {
            struct app_connection *connection = world_new(server->world, struct app_connection);
            *connection =
                (struct app_connection){.server = server, .socket = socket, .to_agent = ports[i] == AGENT_PORT};
            connection->peer = peer_new(server->world, socket, true, &callbacks, connection);
            list_append(&server->connections, &connection->node);
        }
    }
}

struct app_server *app_server_start(struct world *world, struct app *app, struct interface *interface)
{
    static const duration keep_alives[] = {0, 5 * SECOND, NEVER, NEVER};
    struct app_server *server = world_new(world, struct app_server);
    *server = (struct app_server){world, app, .keep_alive = pick(world, keep_alives)};
    table_init(&server->operations, world, sizeof(struct operation));
    struct socket_driver *driver = interface_driver(interface);
    for (size_t i = 0; i < ARRAY_LENGTH(ports) - !agent_runs_in(app_pod(app)); i++) {
        union address address;
        address_from_ip("0.0.0.0", ports[i], &address);
        server->listeners[i] = driver->listen(driver, &address, 0);
        server->listeners[i]->ready = on_connection;
        server->listeners[i]->context = server;
        driver->watch(server->listeners[i], SOCKET_READABLE);
    }
    return server;
}

void app_server_stop_listening(struct app_server *server)
{
    for (size_t i = 0; server && i < ARRAY_LENGTH(server->listeners); i++) {
        if (server->listeners[i])
            server->listeners[i]->driver->close(server->listeners[i], false);
        server->listeners[i] = NULL;
    }
}

void app_server_stop(struct app_server *server)
{
    if (!server)
        return;
    app_server_stop_listening(server);
    list_for_each(connection, &server->connections, struct app_connection, node)
        hang_up(connection);
}
