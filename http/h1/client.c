#include "http/h1/client.h"

#include "base/text.h"
#include "http/dial/status.h"
#include "http/h1/workspace.h"
#include "http/h1/writer.h"

struct h1_client {
    struct http_client interface;
    struct connection_pool *pool;
    struct h1_client_options options;
    struct h1_workspace *workspace;
};

struct client_stream {
    struct http_stream interface;
    struct h1_client *client;
    struct pooled_connection *pooled;
    const struct dial_state *dial;
    uint64_t sent_before; /* on the connection, by earlier streams */
    enum h1_framing request_framing;
    struct h1_body response_body;
    size_t scanned; /* of the response's head */
    enum http_failure failure;
    char *cause;
    bool named_peer, reset_after_answer, head_only;
    bool begun, request_ended;
    bool heard, answered;
    bool keep_alive; /* the server takes another request on this connection */
    bool unprocessed;
};

static struct client_stream *stream_of(const struct http_stream *interface)
{
    return container_of(interface, struct client_stream, interface);
}

static bool was_sent(const struct client_stream *stream)
{
    return stream->begun && connection_state(stream->dial->connection)->sent > stream->sent_before;
}

static bool fail(struct client_stream *stream, enum http_failure failure, const char *cause)
{
    stream->failure = failure;
    stream->cause = text_copy(cause);
    return false;
}

static void note_end_of_input(struct client_stream *stream)
{
    struct connection *connection = stream->dial->connection;
    const struct connection_state *state = connection_state(connection);
    /* An orderly close acknowledges all that has arrived, and a reset does not. */
    stream->unprocessed = !was_sent(stream) ||
                          (!stream->heard && !state->reset && connection_delivered(connection) <= stream->sent_before);
    fail(stream, HTTP_FAILURE_BROKEN_OFF,
         state->reset ? socket_describe_error(state->error) : "the connection closed before a whole answer");
}

static void begin_response(struct client_stream *stream, const struct h1_head *parsed)
{
    if (parsed->head.status == 101) {
        stream->request_framing = H1_FRAMING_UNTIL_CLOSE;
        stream->request_ended = false;
    }
    stream->answered = true;
    stream->response_body = h1_body_of_response(parsed, stream->head_only);
    stream->keep_alive = parsed->keep_alive && stream->response_body.state != H1_BODY_UNTIL_CLOSE;
}

static bool read_head(struct client_stream *stream, struct slice *input, struct http_part *part)
{
    struct h1_workspace *workspace = stream->client->workspace;
    struct h1_error error;
    enum h1_parse_result result =
        h1_parse_response(*input, &stream->scanned, &workspace->spare, &workspace->parsed, &error);
    if (result == H1_REFUSED)
        return fail(stream, HTTP_FAILURE_MALFORMED, error.cause.message);
    if (result == H1_INCOMPLETE)
        return true;
    *input = slice_after(*input, workspace->parsed.size);
    stream->scanned = 0;
    part->head = &workspace->parsed.head;
    if (!http_is_interim(part->head))
        begin_response(stream, &workspace->parsed);
    return true;
}

static bool is_complete(const struct client_stream *stream)
{
    return stream->answered && h1_body_done(&stream->response_body);
}

static bool stream_read(struct http_stream *interface, struct http_part *part)
{
    struct client_stream *stream = stream_of(interface);
    if (!stream->begun || stream->failure || is_complete(stream))
        return false;
    struct connection *connection = stream->dial->connection;
    const struct connection_state *state = connection_state(connection);
    struct slice input = state->input;
    *part = (struct http_part){.data = SLICE("")};
    stream->heard |= input.length > 0;
    if (!stream->answered && input.length && !read_head(stream, &input, part))
        return false;
    if (stream->answered) {
        const char *flaw = h1_body_read(&stream->response_body, &input, state->ended && !state->reset,
                                        &stream->client->workspace->body, part);
        if (flaw)
            return fail(stream, HTTP_FAILURE_MALFORMED, flaw);
    }
    connection_consume(connection, input);
    bool interim = part->head && !stream->answered;
    if (state->ended && !part->end && !interim)
        note_end_of_input(stream);
    return part->head || part->data.length || part->end;
}

static void stream_write(struct http_stream *interface, const struct http_part *part)
{
    struct client_stream *stream = stream_of(interface);
    struct h1_workspace *workspace = stream->client->workspace;
    struct connection *connection = stream->dial->connection;
    if (part->head) {
        stream->begun = true;
        stream->sent_before = connection_state(connection)->sent;
        stream->head_only = slice_equal(part->head->method, SLICE("HEAD"));
        stream->request_framing = h1_write_request(&workspace->before, part->head, stream->named_peer);
    }
    h1_workspace_send(workspace, connection, stream->request_framing, part);
    stream->request_ended = part->end;
    if (part->end && stream->request_framing == H1_FRAMING_UNTIL_CLOSE)
        connection_shut(connection);
}

static void stream_pause(struct http_stream *interface, bool paused)
{
    struct client_stream *stream = stream_of(interface);
    if (stream->begun)
        connection_pause(stream->dial->connection, paused);
}

static struct http_stream_status stream_status(const struct http_stream *interface)
{
    const struct client_stream *stream = stream_of(interface);
    if (stream->dial->phase != DIAL_CONNECTED)
        return http_status_of_dial(stream->dial);
    const struct connection_state *state = connection_state(stream->dial->connection);
    return (struct http_stream_status){
        .failure = stream->failure,
        .cause = stream->cause,
        .queued = state->queued,
        .moved_at = state->moved_at,
        .writable = !state->queued && !state->broken,
        .peer_closed = state->peer_closed,
        .reused = stream->dial->reused,
        .sent = was_sent(stream),
        .heard = stream->heard || state->input.length,
        .unprocessed = stream->unprocessed,
        .dropped = state->peer_closed && (stream->failure == HTTP_FAILURE_BROKEN_OFF || stream->keep_alive),
    };
}

static bool stream_delivered(const struct http_stream *interface)
{
    const struct client_stream *stream = stream_of(interface);
    return stream->begun && connection_delivered(stream->dial->connection) > stream->sent_before;
}

static enum pooled_release release_of(const struct client_stream *stream, bool discard)
{
    if (!is_complete(stream) || !stream->request_ended || stream->failure)
        return POOLED_CLOSE;
    const struct connection_state *state = connection_state(stream->dial->connection);
    bool clean = !state->input.length && !state->queued && !state->peer_closed && !state->broken;
    if (clean && stream->keep_alive && stream->named_peer && !discard)
        return POOLED_KEEP;
    /* A reset would drop what the peer has yet to receive. */
    bool reset =
        stream->reset_after_answer && !state->queued && connection_delivered(stream->dial->connection) == state->sent;
    return reset ? POOLED_RESET : POOLED_CLOSE;
}

static void stream_close(struct http_stream *interface, bool discard)
{
    struct client_stream *stream = stream_of(interface);
    pooled_connection_release(stream->pooled, release_of(stream, discard));
    free(stream->cause);
    free(stream);
}

static void on_changed(void *context)
{
    struct http_stream *interface = context;
    interface->changed(interface->context);
}

static struct http_stream *client_open(struct http_client *interface, const struct http_target *target)
{
    static const struct http_stream_calls calls = {stream_read,   stream_write,     stream_pause,
                                                   stream_status, stream_delivered, stream_close};
    struct h1_client *client = container_of(interface, struct h1_client, interface);
    struct client_stream *stream = memory_resize(NULL, sizeof *stream);
    *stream = (struct client_stream){
        {&calls}, client, .named_peer = target->peer != NULL, .reset_after_answer = target->reset_after_answer};
    duration max_idle = target->new_connection ? 0 : target->repeatable ? NEVER : client->options.surely_open;
    const struct dial_target dial = {target->peer, target->ip, target->port, max_idle, target->connect_timeout,
                                     target->paced};
    stream->pooled = connection_pool_acquire(client->pool, &dial, on_changed, &stream->interface);
    stream->dial = pooled_connection_state(stream->pooled);
    return &stream->interface;
}

static void client_close_idle(struct http_client *interface, const char *peer)
{
    connection_pool_close_idle(container_of(interface, struct h1_client, interface)->pool, peer);
}

static void client_forget(struct http_client *interface, const char *peer)
{
    connection_pool_forget(container_of(interface, struct h1_client, interface)->pool, peer);
}

struct http_client *h1_client_new(struct connection_pool *pool, struct h1_client_options options)
{
    struct h1_client *client = memory_new(struct h1_client);
    *client = (struct h1_client){{client_open, client_close_idle, client_forget}, pool, options, h1_workspace_new()};
    return &client->interface;
}

void h1_client_free(struct http_client *interface)
{
    struct h1_client *client = container_of(interface, struct h1_client, interface);
    h1_workspace_free(client->workspace);
    free(client);
}
