#include "http/h2/client.h"

#include "base/error.h"
#include "base/text.h"
#include "http/dial/status.h"
#include "http/h2/limits.h"
#include "http/h2/session.h"

/* For the server's SETTINGS. It is long, because a server that has accepted and is silent may only be busy. */
#define GREETING_TIMEOUT (10 * SECOND)
/* Far below the last that there is. */
#define LAST_STREAM_ID (1 << 30)

struct h2_client {
    struct http_client interface;
    struct h2_workspace workspace;
    struct connection_pool *pool;
    struct h2_client_options options;
    struct map peers;
};

struct peer {
    struct map_node node;
    struct list connections; /* the oldest first, so that surplus ones go idle */
    char name[];
};

struct client_connection {
    struct list_node node;
    struct h2_client *client;
    struct peer *peer;
    char *ip;
    struct dial_target target;
    struct pooled_connection *pooled;
    const struct dial_state *dial;
    struct h2_session *session;
    struct h2_link *link;
    const struct h2_session_state *protocol;
    struct timer timer;
    instant connected_at;
    instant idle_since;    /* 0 while it has streams */
    instant asked_at;      /* when it first sent something after it last heard anything, or 0 */
    uint64_t asked_offset; /* how much it had sent before that */
    bool heard;
    bool open; /* its streams no longer wait for the greeting */
};

static instant now_of(const struct client_connection *connection)
{
    return clock_cached(connection->client->workspace.process);
}

static void destroy(struct client_connection *connection, const struct h2_failure *failure)
{
    struct peer *peer = connection->peer;
    h2_link_drop_streams(connection->link, failure);
    h2_session_free(connection->session);
    pooled_connection_release(connection->pooled, POOLED_CLOSE);
    timer_stop(&connection->timer);
    list_remove(&connection->node);
    if (!peer->connections.length) {
        map_remove(&connection->client->peers, &peer->node);
        free(peer);
    }
    free(connection->ip);
    free(connection);
}

static void close_unused(struct client_connection *connection)
{
    h2_session_abort(connection->session, NGHTTP2_NO_ERROR);
    destroy(connection, &(struct h2_failure){HTTP_FAILURE_DISMISSED, "the connection was closed"});
}

static size_t capacity_of(const struct client_connection *connection)
{
    if (!connection->protocol->greeted)
        return H2_MAX_STREAMS;
    return MIN(H2_MAX_STREAMS,
               nghttp2_session_get_remote_settings(connection->link->nghttp2, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS));
}

/* The kernel would go on sending to a machine that has vanished for many minutes, and each new stream with it. */
static bool seems_cut_off(struct client_connection *connection)
{
    if (!connection->asked_at || now_of(connection) - connection->asked_at < connection->target.connect_timeout)
        return false;
    bool acknowledged = connection_delivered(connection->link->connection) > connection->asked_offset;
    connection->asked_at = 0;
    connection->asked_offset = connection->link->flushed;
    return !acknowledged;
}

/* Some servers let one stream that they do not read use up the credit of the whole connection. */
static bool is_out_of_credit(const struct h2_link *link)
{
    return link->backlog.length && nghttp2_session_get_remote_window_size(link->nghttp2) <= 0;
}

static bool takes_streams(struct client_connection *connection)
{
    struct h2_link *link = connection->link;
    if (link->connection) {
        const struct connection_state *state = connection_state(link->connection);
        link->retired |= connection->protocol->leaving || connection->protocol->finished || state->peer_closed ||
                         state->broken || nghttp2_session_get_next_stream_id(link->nghttp2) > LAST_STREAM_ID ||
                         (connection->open && seems_cut_off(connection));
    }
    return !link->retired && connection->dial->phase <= DIAL_CONNECTED &&
           link->streams.length < capacity_of(connection) && !is_out_of_credit(link);
}

/* Its owner limits the wait for a greeting as it does the wait for a turn to dial. */
static enum http_stream_phase phase_of(const struct client_connection *connection)
{
    return connection->open                             ? HTTP_STREAM_OPEN
           : connection->dial->phase == DIAL_CONNECTING ? HTTP_STREAM_CONNECTING
                                                        : HTTP_STREAM_QUEUED;
}

static struct client_connection *dial(struct h2_client *client, struct peer *peer, struct dial_target target);

static void assign(struct h2_client *client, struct peer *peer, struct h2_stream *stream, struct dial_target target,
                   bool needs_new)
{
    struct client_connection *chosen = NULL;
    list_for_each(connection, &peer->connections, struct client_connection, node) {
        if (!(needs_new && connection->open) && takes_streams(connection)) {
            chosen = connection;
            break;
        }
    }
    chosen = chosen ? chosen : dial(client, peer, target);
    chosen->idle_since = 0;
    h2_stream_place(stream, chosen->link, phase_of(chosen), chosen->open);
}

/* Opens as many of the streams that have waited as the server takes, and finds the others another connection. */
static void open_streams(struct client_connection *connection)
{
    connection->open = true;
    size_t room = capacity_of(connection);
    for (struct h2_stream *next, *stream = h2_link_next(connection->link, NULL); stream; stream = next) {
        next = h2_link_next(connection->link, stream);
        if (room) {
            room--;
            h2_stream_place(stream, connection->link, HTTP_STREAM_OPEN, false);
        } else {
            assign(connection->client, connection->peer, stream, connection->target, true);
        }
    }
}

static void turn_down_unbegun(struct client_connection *connection, const struct h2_failure *failure)
{
    for (struct h2_stream *next, *stream = h2_link_next(connection->link, NULL); stream; stream = next) {
        next = h2_link_next(connection->link, stream);
        if (!h2_stream_begun(stream))
            h2_stream_turn_down(stream, failure);
    }
}

/* The peer has closed the connection, has finished with it, or has broken the protocol. */
static void end(struct client_connection *connection)
{
    const struct connection_state *state = connection_state(connection->link->connection);
    const struct h2_client_options *options = &connection->client->options;
    struct error cause;
    struct h2_failure failure = {HTTP_FAILURE_BROKEN_OFF, cause.message, .dropped = state->peer_closed};
    if (!connection->protocol->greeted && connection->heard) {
        failure.failure = HTTP_FAILURE_MALFORMED;
        error_set(&cause, "it does not speak cleartext HTTP/2");
    } else if (connection->protocol->flaw) {
        failure.failure = HTTP_FAILURE_MALFORMED;
        error_set(&cause, "the connection has broken the rules of HTTP/2 (%s)", connection->protocol->flaw);
    } else {
        failure.failure = connection->open ? HTTP_FAILURE_BROKEN_OFF : HTTP_FAILURE_UNREACHABLE;
        error_set(&cause, "%s",
                  state->reset ? socket_describe_error(state->error) : "the connection closed before a whole answer");
    }
    /* An orderly close acknowledges all that has arrived, and a reset does not. */
    if (state->ended && !state->reset)
        failure.unseen_from = connection_delivered(connection->link->connection) + 1;
    if (options->dropped)
        options->dropped(options->context, connection->peer->name);
    destroy(connection, &failure);
}

static instant deadline_of(const struct client_connection *connection)
{
    if (!connection->open && connection->connected_at)
        return connection->connected_at + GREETING_TIMEOUT;
    return connection->idle_since ? connection->idle_since + connection->client->options.idle_timeout : NEVER;
}

/* Returns false if it has freed the connection. */
static bool follow_dial(struct client_connection *connection)
{
    if (connection->dial->phase > DIAL_CONNECTED) {
        struct http_stream_status status = http_status_of_dial(connection->dial);
        destroy(connection, &(struct h2_failure){status.failure, status.cause});
        return false;
    }
    if (connection->protocol->greeted && !connection->protocol->leaving && capacity_of(connection)) {
        open_streams(connection);
        return true;
    }
    for (struct h2_stream *stream = NULL; (stream = h2_link_next(connection->link, stream));)
        h2_stream_place(stream, connection->link, phase_of(connection), false);
    return true;
}

static void on_flushed(void *context)
{
    struct client_connection *connection = context;
    struct h2_link *link = connection->link;
    if (connection->protocol->leaving && !connection->protocol->flaw)
        turn_down_unbegun(connection,
                          &(struct h2_failure){HTTP_FAILURE_BROKEN_OFF, "the server is going away", .declined = true});
    if (link->connection && (connection_state(link->connection)->ended || connection->protocol->finished)) {
        end(connection);
        return;
    }
    if (!connection->open && !follow_dial(connection))
        return;
    if (!link->streams.length && link->retired) {
        close_unused(connection);
        return;
    }
    if (!connection->asked_at && link->flushed > connection->asked_offset)
        connection->asked_at = now_of(connection);
    if (!link->streams.length && !connection->idle_since)
        connection->idle_since = now_of(connection);
    timer_watch(&connection->timer, deadline_of(connection));
}

static void on_timer(struct timer *timer)
{
    struct client_connection *connection = container_of(timer, struct client_connection, timer);
    if (now_of(connection) < deadline_of(connection))
        h2_link_flush_soon(connection->link);
    else if (connection->open)
        close_unused(connection);
    else
        destroy(connection, &(struct h2_failure){HTTP_FAILURE_CONNECT_TIMEOUT, "the server allows no stream in time"});
}

static void note_dial(struct client_connection *connection)
{
    if (connection->dial->phase == DIAL_CONNECTED) {
        connection->link->connection = connection->dial->connection;
        connection->connected_at = now_of(connection);
    }
    h2_link_flush_soon(connection->link);
}

static void on_event(void *context)
{
    struct client_connection *connection = context;
    if (!connection->link->connection)
        note_dial(connection);
    if (!connection->link->connection)
        return;
    if (connection_state(connection->link->connection)->input.length) {
        connection->heard = true;
        connection->asked_at = 0;
        connection->asked_offset = connection->link->flushed;
    }
    h2_session_advance(connection->session);
}

static struct client_connection *dial(struct h2_client *client, struct peer *peer, struct dial_target target)
{
    struct client_connection *connection = memory_new(struct client_connection);
    struct h2_session *session =
        h2_session_new(&client->workspace, &(struct h2_session_options){.flushed = on_flushed, .context = connection});
    *connection = (struct client_connection){
        .client = client,
        .peer = peer,
        .ip = text_copy(target.ip),
        .target = target,
        .session = session,
        .link = h2_session_link(session),
        .protocol = h2_session_state(session),
    };
    connection->target.peer = peer->name;
    connection->target.ip = connection->ip;
    list_append(&peer->connections, &connection->node);
    timer_init(&connection->timer, client->workspace.process, on_timer);
    connection->pooled = connection_pool_acquire(client->pool, &connection->target, on_event, connection);
    connection->dial = pooled_connection_state(connection->pooled);
    note_dial(connection);
    return connection;
}

static struct h2_client *client_of(struct http_client *interface)
{
    return container_of(interface, struct h2_client, interface);
}

static struct http_stream *client_open(struct http_client *interface, const struct http_target *target)
{
    struct h2_client *client = client_of(interface);
    struct peer *peer = map_get(&client->peers, target->peer, struct peer, node);
    if (!peer) {
        size_t size = strlen(target->peer) + 1;
        peer = memory_zeroed(sizeof *peer + size);
        map_insert(&client->peers, &peer->node, memcpy(peer->name, target->peer, size));
    }
    struct h2_stream *stream = h2_stream_new_outgoing(&client->workspace);
    assign(client, peer, stream,
           (struct dial_target){peer->name, target->ip, target->port, 0, target->connect_timeout, target->paced},
           target->new_connection);
    return h2_stream_interface(stream);
}

static void retire_connections(struct h2_client *client, const char *name, const struct h2_failure *for_unbegun)
{
    struct peer *peer = map_get(&client->peers, name, struct peer, node);
    if (!peer)
        return;
    list_for_each(connection, &peer->connections, struct client_connection, node) {
        connection->link->retired = true;
        if (for_unbegun)
            turn_down_unbegun(connection, for_unbegun);
        h2_link_flush_soon(connection->link);
    }
}

static void client_close_idle(struct http_client *interface, const char *peer)
{
    retire_connections(client_of(interface), peer, NULL);
}

static void client_forget(struct http_client *interface, const char *peer)
{
    retire_connections(client_of(interface), peer,
                       &(struct h2_failure){HTTP_FAILURE_DISMISSED, "the peer has changed"});
}

struct http_client *h2_client_new(struct network *network, struct connection_pool *pool,
                                  struct h2_client_options options)
{
    struct h2_client *client = memory_new(struct h2_client);
    *client = (struct h2_client){{client_open, client_close_idle, client_forget}, .pool = pool, .options = options};
    h2_workspace_init(&client->workspace, network);
    map_init(&client->peers, &client->workspace.process->hash_seed);
    return &client->interface;
}

void h2_client_free(struct http_client *interface)
{
    struct h2_client *client = client_of(interface);
    map_for_each(peer, &client->peers, struct peer, node) {
        list_for_each(connection, &peer->connections, struct client_connection, node)
            close_unused(connection);
    }
    h2_workspace_destroy(&client->workspace);
    free(client);
}
