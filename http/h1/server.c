#include "http/h1/server.h"

#include "http/date.h"
#include "http/h1/server_stream.h"

#include <assert.h>

/* How many pipelined requests are answered before other connections get a turn. */
#define REQUESTS_PER_TURN 16
#define IDLE_TIME_WHEN_HURRIED 500
/* A chunked request waits this long for its first size, so that a bad one is refused before a pod has seen anything. */
#define CHUNK_WAIT SECOND
#define CHUNK_WAIT_BYTES 32
#define PREFACE_LINE SLICE("PRI * HTTP/2.0\r\n")

struct h1_server {
    struct network *network;
    struct process *process;
    struct http_server_options options;
    h1_preface_handler *handle_preface;
    void *preface_context;
    struct h1_server_stream_host host;
    struct list idle; /* connections without a request, the oldest first */
    struct list busy;
    struct http_date date;
    bool keep_alive, hurried;
};

struct server_connection {
    struct list_node node;
    struct h1_server *server;
    struct connection *connection;
    const struct connection_state *state;
    struct h1_server_stream *stream; /* or NULL */
    struct timer timer;
    enum h1_disposition disposition; /* of its last stream */
    size_t scanned;                  /* of the head that is arriving */
    instant head_began_at;           /* monotonic; 0 before its first byte */
    instant idle_since;
    struct reader_check reader;
    bool awaits_chunk;
    bool used;      /* it has had a request */
    bool lingering; /* it discards input for a moment, so that a reset does not overtake the answer */
    bool advancing;
    struct ip_text ip;
};

static void close_connection(struct server_connection *client)
{
    timer_stop(&client->timer);
    list_remove(&client->node);
    connection_close(client->connection, client->disposition == H1_RESET || client->state->queued);
    free(client);
}

static instant stall_deadline(const struct server_connection *client)
{
    const struct connection_state *state = client->state;
    return state->queued ? MAX(state->sent_at, client->reader.at) + client->server->options.stall_timeout : NEVER;
}

static instant deadline_of(const struct server_connection *client)
{
    const struct h1_server *server = client->server;
    if (client->stream || client->state->queued)
        return stall_deadline(client);
    if (client->lingering)
        return client->idle_since + HTTP_LINGER_TIME;
    if (client->head_began_at)
        return client->head_began_at + (client->awaits_chunk ? CHUNK_WAIT : server->options.header_timeout);
    duration limit = client->used ? server->options.idle_timeout : server->options.header_timeout;
    return MAX(client->idle_since, client->state->sent_at) +
           (server->hurried ? MIN(limit, IDLE_TIME_WHEN_HURRIED) : limit);
}

static void watch_deadline(struct server_connection *client)
{
    timer_watch(&client->timer, deadline_of(client));
}

static void become_idle(struct server_connection *client)
{
    client->idle_since = clock_cached(client->server->process);
    list_append(&client->server->idle, &client->node);
}

static void hand_over(struct server_connection *client, struct h1_server_stream *stream,
                      const struct http_head *request)
{
    struct h1_server *server = client->server;
    client->stream = stream;
    client->used = true;
    client->scanned = 0;
    client->head_began_at = 0;
    list_append(&server->busy, &client->node);
    server->options.handle(server->options.context, h1_server_stream_interface(stream), request, client->ip.text);
}

static void reject(struct server_connection *client, const struct h1_error *error)
{
    hand_over(client, h1_server_stream_new_failed(&client->server->host, client, client->connection, error), NULL);
}

static bool awaits_chunk(const struct server_connection *client, const struct h1_head *request)
{
    struct slice body = slice_after(client->state->input, request->size);
    return request->framing == H1_FRAMING_CHUNKED && !request->head.expects_continue && !client->state->ended &&
           body.length < CHUNK_WAIT_BYTES && !memchr(body.data, '\n', body.length) &&
           clock_monotonic(client->server->process) < client->head_began_at + CHUNK_WAIT;
}

/* False if it needs more input. */
static bool take_request(struct server_connection *client)
{
    struct h1_server *server = client->server;
    struct slice input = client->state->input;
    while (slice_begins_nocase(input, SLICE("\r\n")))
        input = slice_after(input, 2);
    connection_consume(client->connection, input);
    if (!input.length)
        return false;
    if (!client->head_began_at)
        client->head_began_at = clock_cached(server->process);
    if (slice_equal(input, SLICE("\r")))
        return false;

    struct h1_head *request = &server->host.workspace->parsed;
    struct h1_error error;
    enum h1_parse_result result = h1_parse_request(input, &client->scanned, request, &error);
    if (result == H1_INCOMPLETE && input.length >= HTTP_CONGESTED_HEAD_SIZE &&
        budget_spent(network_budget(server->network))) {
        error = (struct h1_error){HTTP_FAILURE_OVERLOADED, {"there is no room for such large headers now"}};
        result = H1_REFUSED;
    }
    client->awaits_chunk = result == H1_COMPLETE && awaits_chunk(client, request);
    if (result == H1_INCOMPLETE || client->awaits_chunk)
        return false;
    if (result == H1_REFUSED) {
        reject(client, &error);
        return true;
    }
    connection_consume(client->connection, slice_after(input, request->size));
    hand_over(client, h1_server_stream_new(&server->host, client, client->connection, request), &request->head);
    return true;
}

/* This and the next return whether the connection stays open. */
static bool wind_down(struct server_connection *client)
{
    const struct connection_state *state = client->state;
    if (state->input.length)
        client->disposition = H1_LINGER_CLOSE;
    connection_consume(client->connection, SLICE(""));
    connection_pause(client->connection, false);
    if (state->queued)
        return true;
    if (state->ended || client->disposition == H1_CLOSE)
        return false;
    if (!client->lingering) {
        client->lingering = true;
        connection_shut(client->connection);
        become_idle(client);
    }
    return true;
}

static bool serve(struct server_connection *client, int turns)
{
    const struct connection_state *state = client->state;
    for (; !client->stream; turns--) {
        if (state->broken || client->disposition == H1_RESET)
            return false;
        if (client->disposition != H1_NEXT_REQUEST)
            return wind_down(client);
        bool out_of_turns = !turns && state->input.length;
        connection_pause(client->connection, state->queued || out_of_turns);
        if (out_of_turns && !state->queued)
            timer_start_by(&client->timer, 0);
        if (state->queued || out_of_turns)
            return true;
        if (client->node.list != &client->server->idle)
            become_idle(client);
        if (!take_request(client)) {
            connection_pause(client->connection, false);
            return !state->ended;
        }
    }
    if (!h1_server_stream_wait(client->stream))
        timer_start_by(&client->timer, 0);
    return true;
}

/* Takes up to `turns` requests. May free the connection. */
static void advance(struct server_connection *client, int turns)
{
    client->advancing = true;
    bool stays_open = serve(client, turns);
    client->advancing = false;
    if (stays_open)
        watch_deadline(client);
    else
        close_connection(client);
}

static bool has_preface(const struct server_connection *client)
{
    struct slice input = client->state->input;
    return !client->used && client->server->handle_preface &&
           slice_equal((struct slice){input.data, MIN(input.length, PREFACE_LINE.length)}, PREFACE_LINE);
}

static void give_away(struct server_connection *client)
{
    timer_stop(&client->timer);
    list_remove(&client->node);
    client->server->handle_preface(client->server->preface_context, client->connection, &client->ip);
    free(client);
}

static void on_event(void *context)
{
    struct server_connection *client = context;
    if (has_preface(client)) {
        give_away(client);
        return;
    }
    client->advancing = true;
    if (client->stream) {
        struct http_stream *stream = h1_server_stream_interface(client->stream);
        stream->changed(stream->context);
    }
    advance(client, REQUESTS_PER_TURN);
}

static void on_stream_closed(void *context, enum h1_disposition disposition)
{
    struct server_connection *client = context;
    client->stream = NULL;
    client->disposition = disposition;
    /* The next request waits for the loop, because the caller may be deep inside its own work. */
    if (!client->advancing)
        advance(client, 0);
}

static void on_stream_congested(void *client)
{
    watch_deadline(client);
}

static struct slice on_answer(void *context, bool *keep_alive)
{
    struct h1_server *server = ((struct server_connection *)context)->server;
    *keep_alive &= server->keep_alive;
    return http_date_at(&server->date, clock_wall(server->process));
}

/* Returns whether the connection stays open. */
static bool expire(struct server_connection *client)
{
    if (client->state->queued && connection_is_being_read(client->connection, &client->reader))
        return true;
    if (client->stream) {
        h1_server_stream_break(client->stream);
        return true;
    }
    if (client->state->queued || client->lingering || !client->head_began_at)
        return false;
    if (!client->awaits_chunk) {
        struct h1_error error = {HTTP_FAILURE_TOO_SLOW};
        error_set(&error.cause, "the headers did not arrive within %s",
                  duration_format(client->server->options.header_timeout).text);
        client->advancing = true;
        reject(client, &error);
    }
    return true;
}

static void on_timer(struct timer *timer)
{
    struct server_connection *client = container_of(timer, struct server_connection, timer);
    if (clock_monotonic(client->server->process) >= deadline_of(client) && !expire(client))
        close_connection(client);
    else
        on_event(client);
}

bool h1_server_shed(struct h1_server *server)
{
    struct server_connection *oldest = list_first(&server->idle, struct server_connection, node);
    if (!oldest || clock_cached(server->process) - oldest->idle_since < HTTP_SHED_AFTER)
        return false;
    close_connection(oldest);
    return true;
}

static struct server_connection *connection_new(struct h1_server *server, struct connection *connection,
                                                const union address *peer)
{
    struct server_connection *client = memory_new(struct server_connection);
    *client = (struct server_connection){
        .server = server, .connection = connection, .state = connection_state(connection), .ip = address_ip(peer)};
    timer_init(&client->timer, server->process, on_timer);
    connection_set_owner(connection, on_event, client);
    return client;
}

void h1_server_turn_away(struct h1_server *server, struct connection *connection, const union address *peer)
{
    struct server_connection *client = connection_new(server, connection, peer);
    struct h1_error error = {HTTP_FAILURE_OVERLOADED};
    error_set(&error.cause, "the limit of %zu connections has been reached", client->server->options.max_connections);
    client->advancing = true;
    reject(client, &error);
    assert(!client->stream);
    /* Closing over unread input would send a reset in place of an orderly end. */
    connection_shut(client->connection);
    connection_drain(client->connection);
    close_connection(client);
}

void h1_server_adopt(struct h1_server *server, struct connection *connection, const union address *peer)
{
    if (h1_server_connections(server) < server->options.max_connections || h1_server_shed(server))
        advance(connection_new(server, connection, peer), REQUESTS_PER_TURN);
    else
        h1_server_turn_away(server, connection, peer);
}

void h1_server_set_preface_handler(struct h1_server *server, h1_preface_handler *handle, void *context)
{
    server->handle_preface = handle;
    server->preface_context = context;
}

size_t h1_server_connections(const struct h1_server *server)
{
    return server->idle.length + server->busy.length;
}

size_t h1_server_busy(const struct h1_server *server)
{
    return server->busy.length;
}

void h1_server_stop_keep_alive(struct h1_server *server)
{
    server->keep_alive = false;
}

void h1_server_hurry(struct h1_server *server)
{
    server->hurried = true;
    list_for_each(client, &server->idle, struct server_connection, node)
        watch_deadline(client);
}

void h1_server_close_unused(struct h1_server *server)
{
    list_for_each(client, &server->busy, struct server_connection, node) {
        if (!client->stream)
            close_connection(client);
    }
    list_for_each(client, &server->idle, struct server_connection, node)
        close_connection(client);
}

struct h1_server *h1_server_new(struct network *network, const struct http_server_options *options)
{
    struct h1_server *server = memory_new(struct h1_server);
    *server = (struct h1_server){
        .network = network,
        .process = network_process(network),
        .options = *options,
        .host = {h1_workspace_new(), on_answer, on_stream_congested, on_stream_closed},
        .keep_alive = true,
    };
    return server;
}

void h1_server_free(struct h1_server *server)
{
    if (!server)
        return;
    h1_server_close_unused(server);
    h1_workspace_free(server->host.workspace);
    free(server);
}
