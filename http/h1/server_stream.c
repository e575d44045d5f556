#include "http/h1/server_stream.h"

#include "base/text.h"
#include "http/grpc.h"
#include "http/h1/writer.h"

struct h1_server_stream {
    struct http_stream interface;
    const struct h1_server_stream_host *host;
    void *context;
    struct connection *connection;
    const struct connection_state *state;
    struct h1_body request_body;
    struct h1_recipient recipient;
    enum h1_framing response_framing;
    enum http_failure failure;
    char *cause;
    bool last_request; /* the client has said so */
    bool grpc;
    bool paused;
    bool probed; /* the first byte of the next head has been sent */
    bool answered, tunnel, ended;
};

static struct h1_server_stream *stream_of(const struct http_stream *interface)
{
    return container_of(interface, struct h1_server_stream, interface);
}

static bool fail(struct h1_server_stream *stream, enum http_failure failure, const char *cause)
{
    stream->failure = failure;
    text_replace(&stream->cause, cause);
    return false;
}

static bool stream_read(struct http_stream *interface, struct http_part *part)
{
    struct h1_server_stream *stream = stream_of(interface);
    if (stream->failure || h1_body_done(&stream->request_body))
        return false;
    struct slice input = stream->state->input;
    part->head = NULL;
    const char *flaw =
        h1_body_read(&stream->request_body, &input, stream->state->ended, &stream->host->workspace->body, part);
    if (flaw)
        return fail(stream, HTTP_FAILURE_MALFORMED, flaw);
    connection_consume(stream->connection, input);
    if (stream->state->ended && !part->end)
        fail(stream, HTTP_FAILURE_MALFORMED, "the request ended before its body did");
    return part->data.length || part->end;
}

static void write_head(struct h1_server_stream *stream, const struct http_head *response)
{
    struct buffer *out = &stream->host->workspace->before;
    struct slice date = SLICE("");
    if (!http_is_interim(response)) {
        stream->answered = true;
        stream->recipient.keep_alive &= h1_body_done(&stream->request_body) && !stream->failure;
        date = stream->host->begin_answer(stream->context, &stream->recipient.keep_alive);
    }
    stream->response_framing = h1_write_response(out, response, &stream->recipient, date);
    buffer_consume(out, stream->probed);
    stream->probed = false;
    stream->tunnel = response->status == 101;
    if (stream->tunnel)
        stream->request_body = h1_body_begin(H1_FRAMING_UNTIL_CLOSE, 0);
}

static void stream_write(struct http_stream *interface, const struct http_part *part)
{
    struct h1_server_stream *stream = stream_of(interface);
    if (part->head && http_is_interim(part->head) && stream->recipient.version == HTTP_VERSION_1_0)
        return;
    if (part->head)
        write_head(stream, part->head);
    h1_workspace_send(stream->host->workspace, stream->connection, stream->response_framing, part);
    stream->ended = part->end;
    if (stream->state->queued)
        stream->host->congested(stream->context);
}

/* After the request it reads on, to see the client go, but no further than into the next request. */
static void apply_pause(struct h1_server_stream *stream)
{
    bool request_ended = h1_body_done(&stream->request_body);
    connection_pause(stream->connection, request_ended ? stream->state->input.length > 0 : stream->paused);
}

static void stream_pause(struct http_stream *interface, bool paused)
{
    stream_of(interface)->paused = paused;
    apply_pause(stream_of(interface));
}

static struct http_stream_status stream_status(const struct http_stream *interface)
{
    const struct h1_server_stream *stream = stream_of(interface);
    const struct connection_state *state = stream->state;
    return (struct http_stream_status){
        .failure = state->broken ? HTTP_FAILURE_BROKEN_OFF : stream->failure,
        .cause = state->broken ? "the client has gone" : stream->cause,
        .queued = state->queued,
        .moved_at = state->moved_at,
        .writable = !state->queued && !state->broken,
        .peer_closed = state->peer_closed,
        .grpc = stream->grpc,
    };
}

static enum h1_disposition disposition_of(const struct h1_server_stream *stream, bool discard)
{
    if (stream->failure == HTTP_FAILURE_BROKEN_OFF ||
        (!stream->ended && !stream->tunnel && stream->response_framing == H1_FRAMING_UNTIL_CLOSE))
        return H1_RESET;
    if (stream->ended && stream->recipient.keep_alive && !discard)
        return H1_NEXT_REQUEST;
    return stream->last_request && h1_body_done(&stream->request_body) ? H1_CLOSE : H1_LINGER_CLOSE;
}

static void stream_close(struct http_stream *interface, bool discard)
{
    struct h1_server_stream *stream = stream_of(interface);
    const struct h1_server_stream_host *host = stream->host;
    void *context = stream->context;
    enum h1_disposition disposition = disposition_of(stream, discard);
    free(stream->cause);
    free(stream);
    host->closed(context, disposition);
}

static struct h1_server_stream *stream_new(const struct h1_server_stream_host *host, void *context,
                                           struct connection *connection)
{
    static const struct http_stream_calls calls = {stream_read, stream_write, stream_pause, stream_status,
                                                   .close = stream_close};
    struct h1_server_stream *stream = memory_resize(NULL, sizeof *stream);
    *stream =
        (struct h1_server_stream){{&calls}, host, context, connection, connection_state(connection), .paused = true};
    return stream;
}

struct h1_server_stream *h1_server_stream_new(const struct h1_server_stream_host *host, void *context,
                                              struct connection *connection, const struct h1_head *request)
{
    const struct http_head *head = &request->head;
    struct h1_server_stream *stream = stream_new(host, context, connection);
    stream->request_body = h1_body_begin(request->framing, head->length);
    stream->recipient =
        (struct h1_recipient){head->version, slice_equal(head->method, SLICE("HEAD")), request->keep_alive};
    stream->last_request = !request->keep_alive && !head->websocket;
    stream->grpc = grpc_is_message(head);
    return stream;
}

struct h1_server_stream *h1_server_stream_new_failed(const struct h1_server_stream_host *host, void *context,
                                                     struct connection *connection, const struct h1_error *error)
{
    struct h1_server_stream *stream = stream_new(host, context, connection);
    fail(stream, error->failure, error->cause.message);
    return stream;
}

struct http_stream *h1_server_stream_interface(struct h1_server_stream *stream)
{
    return &stream->interface;
}

void h1_server_stream_break(struct h1_server_stream *stream)
{
    fail(stream, HTTP_FAILURE_BROKEN_OFF, "the client has stopped reading");
}

bool h1_server_stream_wait(struct h1_server_stream *stream)
{
    apply_pause(stream);
    if (!stream->state->peer_closed || stream->answered || stream->probed)
        return true;
    /* A client that has stopped sending may still want its answer. One that has gone resets the first byte of it. */
    stream->probed = true;
    connection_send(stream->connection, &SLICE("H"), 1);
    return !stream->state->broken;
}
