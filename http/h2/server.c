#include "http/h2/server.h"

#include "base/error.h"
#include "http/h2/limits.h"
#include "http/h2/session.h"

/* How long a client that does not answer a PING gets to see that the connection is ending. */
#define GOAWAY_WAIT SECOND

struct h2_server {
    struct h2_workspace workspace;
    struct http_server_options options;
    struct list idle; /* connections without a stream, the oldest first */
    struct list busy;
    struct timer relief; /* runs while memory is exhausted */
    bool hurried;
};

struct server_connection {
    struct list_node node;
    struct h2_server *server;
    struct connection *connection;
    const struct connection_state *state;
    struct h2_session *session;
    struct h2_link *link;
    const struct h2_session_state *protocol;
    struct timer timer;
    instant idle_since;
    instant goaway_at;     /* when it stops waiting for streams that may be on their way, or NEVER */
    uint64_t streams_seen; /* as of `idle_since` */
    struct reader_check reader;
    bool lingering;
    struct ip_text ip;
};

static instant now_of(const struct server_connection *client)
{
    return clock_cached(client->server->workspace.process);
}

static void drop_streams(struct server_connection *client)
{
    h2_link_drop_streams(client->link, &(struct h2_failure){HTTP_FAILURE_BROKEN_OFF, "the client has gone"});
}

static void close_connection(struct server_connection *client)
{
    drop_streams(client);
    h2_session_free(client->session);
    timer_stop(&client->timer);
    list_remove(&client->node);
    connection_close(client->connection, client->state->queued);
    free(client);
}

static void abort_connection(struct server_connection *client, uint32_t code)
{
    h2_session_abort(client->session, code);
    /* Closing over unread input would send a reset in place of an orderly end. */
    connection_drain(client->connection);
    close_connection(client);
}

static instant after(instant start, duration length)
{
    return start && start != NEVER ? start + length : NEVER;
}

static instant stall_deadline(const struct server_connection *client)
{
    const struct connection_state *state = client->state;
    instant since = state->queued ? MAX(state->sent_at, client->reader.at) : h2_link_stalled_since(client->link);
    return after(since, client->server->options.stall_timeout);
}

static instant header_deadline(const struct server_connection *client)
{
    return after(client->protocol->greeted ? client->protocol->block_began_at : client->idle_since,
                 client->server->options.header_timeout);
}

static instant idle_deadline(const struct server_connection *client)
{
    bool is_idle = client->node.list == &client->server->idle;
    return is_idle ? client->idle_since + client->server->options.idle_timeout : NEVER;
}

static instant deadline_of(const struct server_connection *client)
{
    if (client->lingering)
        return client->idle_since + HTTP_LINGER_TIME;
    if (client->protocol->finished)
        return stall_deadline(client);
    instant leave_at = client->protocol->leaving ? client->goaway_at : idle_deadline(client);
    return MIN(MIN(stall_deadline(client), header_deadline(client)), leave_at);
}

static void become_idle(struct server_connection *client)
{
    client->idle_since = now_of(client);
    client->streams_seen = client->protocol->streams_seen;
    list_append(&client->server->idle, &client->node);
}

/* Else clients that do not read would have all new streams refused until their own time is up. */
static void on_relief(struct timer *timer)
{
    struct h2_server *server = container_of(timer, struct h2_server, relief);
    instant since = clock_cached(server->workspace.process) - H2_STALL_WHEN_EXHAUSTED;
    if (!h2_memory_exhausted(server->workspace.budget))
        return;
    list_for_each(client, &server->busy, struct server_connection, node) {
        /* A reset frees nothing until it has been sent. */
        if (client->state->queued && client->state->sent_at <= since)
            close_connection(client);
        else
            h2_link_reset_stalled(client->link, since, true);
    }
    timer_start(timer, H2_STALL_WHEN_EXHAUSTED / 4);
}

static void on_flushed(void *context)
{
    struct server_connection *client = context;
    struct h2_server *server = client->server;
    if (client->state->ended || client->state->broken) {
        close_connection(client);
        return;
    }
    if (h2_memory_exhausted(server->workspace.budget) && !timer_active(&server->relief))
        timer_start(&server->relief, 0);
    if (client->protocol->finished)
        drop_streams(client);
    if (client->link->streams.length || client->state->queued)
        list_append(&server->busy, &client->node);
    else if (client->node.list != &server->idle || client->streams_seen != client->protocol->streams_seen)
        become_idle(client);
    if (client->protocol->finished && !client->state->queued && !client->lingering) {
        client->lingering = true;
        connection_shut(client->connection);
        become_idle(client);
    }
    timer_watch(&client->timer, deadline_of(client));
}

static void announce_goaway(struct server_connection *client)
{
    if (!client->protocol->leaving)
        client->goaway_at = now_of(client) + GOAWAY_WAIT;
    h2_session_announce_goaway(client->session);
}

static void on_timer(struct timer *timer)
{
    struct server_connection *client = container_of(timer, struct server_connection, timer);
    instant now = now_of(client);
    bool stalled = now >= stall_deadline(client);
    if (client->lingering
            ? now >= deadline_of(client)
            : stalled && client->state->queued && !connection_is_being_read(client->connection, &client->reader)) {
        close_connection(client);
        return;
    }
    if (!client->protocol->finished && now >= header_deadline(client)) {
        abort_connection(client, NGHTTP2_ENHANCE_YOUR_CALM);
        return;
    }
    if (stalled && !client->state->queued)
        h2_link_reset_stalled(client->link, now - client->server->options.stall_timeout, false);
    if (now >= idle_deadline(client))
        announce_goaway(client);
    if (now >= client->goaway_at) {
        client->goaway_at = NEVER;
        h2_session_goaway(client->session);
    }
    h2_link_flush_soon(client->link);
}

static void on_arrived(void *context, struct http_stream *stream, const struct http_head *request)
{
    struct server_connection *client = context;
    struct h2_server *server = client->server;
    list_append(&server->busy, &client->node);
    if (server->workspace.owned_streams > server->options.max_connections) {
        struct error cause;
        error_set(&cause, "the limit of %zu streams has been reached", server->options.max_connections);
        h2_stream_fail(h2_stream_of(stream), &(struct h2_failure){HTTP_FAILURE_OVERLOADED, cause.message});
        request = NULL;
    }
    server->options.handle(server->options.context, stream, request, client->ip.text);
}

static void on_event(void *context)
{
    h2_session_advance(((struct server_connection *)context)->session);
}

void h2_server_adopt(struct h2_server *server, struct connection *connection, const struct ip_text *ip)
{
    struct server_connection *client = memory_new(struct server_connection);
    struct h2_session *session =
        h2_session_new(&server->workspace, &(struct h2_session_options){on_arrived, on_flushed, client});
    *client = (struct server_connection){
        .server = server,
        .connection = connection,
        .state = connection_state(connection),
        .session = session,
        .link = h2_session_link(session),
        .protocol = h2_session_state(session),
        .goaway_at = NEVER,
        .ip = *ip,
    };
    client->link->connection = connection;
    timer_init(&client->timer, server->workspace.process, on_timer);
    connection_set_owner(connection, on_event, client);
    become_idle(client);
    if (server->hurried)
        announce_goaway(client);
    on_event(client);
}

size_t h2_server_connections(const struct h2_server *server)
{
    return server->idle.length + server->busy.length;
}

size_t h2_server_streams(const struct h2_server *server)
{
    return server->workspace.owned_streams;
}

bool h2_server_shed(struct h2_server *server)
{
    struct server_connection *oldest = list_first(&server->idle, struct server_connection, node);
    if (!oldest || now_of(oldest) - oldest->idle_since < HTTP_SHED_AFTER)
        return false;
    abort_connection(oldest, NGHTTP2_NO_ERROR);
    return true;
}

void h2_server_stop_keep_alive(struct h2_server *server)
{
    list_for_each(client, &server->busy, struct server_connection, node)
        announce_goaway(client);
    list_for_each(client, &server->idle, struct server_connection, node)
        announce_goaway(client);
}

void h2_server_hurry(struct h2_server *server)
{
    server->hurried = true;
    h2_server_stop_keep_alive(server);
}

void h2_server_close_unused(struct h2_server *server)
{
    list_for_each(client, &server->idle, struct server_connection, node)
        abort_connection(client, NGHTTP2_NO_ERROR);
}

struct h2_server *h2_server_new(struct network *network, const struct http_server_options *options)
{
    struct h2_server *server = memory_new(struct h2_server);
    server->options = *options;
    h2_workspace_init(&server->workspace, network);
    timer_init(&server->relief, server->workspace.process, on_relief);
    return server;
}

void h2_server_free(struct h2_server *server)
{
    h2_server_close_unused(server);
    list_for_each(client, &server->busy, struct server_connection, node)
        close_connection(client);
    timer_stop(&server->relief);
    h2_workspace_destroy(&server->workspace);
    free(server);
}
