#include "http/h2/session.h"

#include "base/error.h"
#include "http/h2/allowance.h"
#include "http/h2/limits.h"

#include <arpa/inet.h>

#define FRAME_HEADER_SIZE 9
/* What is sent in one system call. */
#define BATCH_SIZE ((size_t)64 * 1024)
/* A frame of a message may be answered by a PING, SETTINGS, a reset, and credit for its stream and its connection. */
#define EARNED_PER_FRAME 5
/* A slow reader gives its credit back in small steps. */
#define BYTES_PER_EARNING 256
#define GOAWAY_PING "goodbye!"

struct h2_session {
    struct h2_link link;
    struct h2_session_state state;
    struct h2_session_options options;
    struct h2_header_block block;
    size_t charged;
    struct h2_allowance overhead, resets;
    size_t frame_left;              /* bytes of the frame that is arriving, or of a client's preface */
    int32_t last_begun, last_reset; /* the highest stream that the peer has begun, and that this side has reset */
    bool refuses_streams;
};

static instant now_of(const struct h2_session *session)
{
    return clock_cached(session->link.workspace->process);
}

static bool is_server(const struct h2_session *session)
{
    return session->options.arrived;
}

/* NULL for one that has been refused or closed. */
static struct h2_stream *find_stream(const struct h2_session *session, int32_t id)
{
    return nghttp2_session_get_stream_user_data(session->link.nghttp2, id);
}

static void refuse_new_streams(struct h2_session *session, uint32_t code, struct slice why)
{
    nghttp2_session *nghttp2 = session->link.nghttp2;
    if (!session->refuses_streams)
        nghttp2_submit_goaway(nghttp2, NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(nghttp2), code,
                              (const uint8_t *)why.data, why.length);
    session->refuses_streams = session->state.leaving = true;
    h2_link_flush_soon(&session->link);
}

static void count_reset(struct h2_session *session)
{
    if (is_server(session) && !h2_allowance_spend(&session->resets, now_of(session)))
        refuse_new_streams(session, NGHTTP2_ENHANCE_YOUR_CALM, SLICE("too many resets"));
}

static void charge_block(struct h2_session *session)
{
    budget_charge(session->link.workspace->budget, &session->charged,
                  session->block.size ? session->block.fields.capacity + session->block.cookies.capacity : 0);
}

static void end_block(struct h2_session *session)
{
    session->state.block_began_at = 0;
    h2_header_block_clear(&session->block);
    charge_block(session);
}

static int on_begin_headers(nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    struct h2_session *session = context;
    end_block(session);
    if (is_server(session) && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        if (session->refuses_streams || h2_memory_exhausted(session->link.workspace->budget)) {
            nghttp2_submit_rst_stream(nghttp2, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        }
        session->state.streams_seen++;
        nghttp2_session_set_stream_user_data(nghttp2, frame->hd.stream_id,
                                             h2_stream_new_incoming(&session->link, frame->hd.stream_id));
    }
    session->state.block_began_at = now_of(session);
    return 0;
}

/* For a stream that nghttp2 resets. A server's owner can no longer answer it. */
static void fail_malformed(struct h2_session *session, struct h2_stream *stream, const char *cause)
{
    if (stream)
        h2_stream_fail(
            stream, &(struct h2_failure){is_server(session) ? HTTP_FAILURE_BROKEN_OFF : HTTP_FAILURE_MALFORMED, cause});
}

static int on_header(nghttp2_session *nghttp2, const nghttp2_frame *frame, const uint8_t *name, size_t name_length,
                     const uint8_t *value, size_t value_length, UNUSED uint8_t flags, void *context)
{
    struct h2_session *session = context;
    struct h2_stream *stream = find_stream(session, frame->hd.stream_id);
    if (!stream || h2_header_block_add(&session->block, h2_stream_next_block(stream),
                                       (struct slice){(const char *)name, name_length},
                                       (struct slice){(const char *)value, value_length}))
        return 0;
    fail_malformed(session, stream, "the headers are far too large");
    end_block(session);
    nghttp2_submit_rst_stream(nghttp2, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_ENHANCE_YOUR_CALM);
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_invalid_frame(UNUSED nghttp2_session *nghttp2, const nghttp2_frame *frame, int error, void *context)
{
    struct h2_session *session = context;
    end_block(session);
    session->last_reset = MAX(session->last_reset, frame->hd.stream_id);
    /* A stream past the limit is never opened, and so never closed. */
    if (error == NGHTTP2_ERR_REFUSED_STREAM)
        count_reset(session);
    fail_malformed(session, find_stream(session, frame->hd.stream_id), nghttp2_strerror(error));
    return 0;
}

static int on_data(nghttp2_session *nghttp2, UNUSED uint8_t flags, int32_t id, const uint8_t *data, size_t length,
                   void *context)
{
    struct h2_stream *stream = find_stream(context, id);
    nghttp2_session_consume_connection(nghttp2, length);
    if (stream)
        h2_stream_receive_data(stream, (struct slice){(const char *)data, length});
    return 0;
}

static void fail_by_reset(struct h2_stream *stream, uint32_t code)
{
    struct error cause;
    error_set(&cause, "the stream was reset with %s", nghttp2_http2_strerror(code));
    h2_stream_fail(stream, &(struct h2_failure){HTTP_FAILURE_BROKEN_OFF, cause.message,
                                                .declined = code == NGHTTP2_REFUSED_STREAM,
                                                .cancelled = code == NGHTTP2_CANCEL, .alone = true});
}

static void receive_message_frame(struct h2_session *session, const nghttp2_frame *frame)
{
    struct h2_stream *stream = find_stream(session, frame->hd.stream_id);
    bool ends = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (frame->hd.length)
        h2_allowance_earn(&session->overhead, EARNED_PER_FRAME);
    if (frame->hd.type == NGHTTP2_HEADERS) {
        if (stream)
            h2_stream_receive_block(stream, &session->block, ends);
        end_block(session);
    }
    if (stream && ends)
        h2_stream_receive_end(stream);
}

static int on_frame_received(UNUSED nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    struct h2_session *session = context;
    struct h2_stream *stream;
    switch (frame->hd.type) {
    case NGHTTP2_HEADERS:
    case NGHTTP2_DATA:
        receive_message_frame(session, frame);
        break;
    case NGHTTP2_RST_STREAM:
        if ((stream = find_stream(session, frame->hd.stream_id)))
            fail_by_reset(stream, frame->rst_stream.error_code);
        break;
    case NGHTTP2_SETTINGS:
        session->state.greeted = true;
        break;
    case NGHTTP2_PING:
        if (is_server(session) && session->state.leaving && frame->hd.flags & NGHTTP2_FLAG_ACK &&
            memcmp(frame->ping.opaque_data, GOAWAY_PING, sizeof frame->ping.opaque_data) == 0)
            h2_session_goaway(session);
        break;
    case NGHTTP2_GOAWAY:
        session->state.leaving |= !is_server(session);
        break;
    default:
        break;
    }
    return 0;
}

static void note_goaway_sent(struct h2_session *session, const nghttp2_goaway *goaway)
{
    /* A PING would overtake a GOAWAY that is queued with it. */
    if (goaway->last_stream_id == INT32_MAX && !session->refuses_streams)
        nghttp2_submit_ping(session->link.nghttp2, NGHTTP2_FLAG_NONE, (const uint8_t *)GOAWAY_PING);
    if (goaway->error_code != NGHTTP2_NO_ERROR && !session->state.flaw)
        session->state.flaw = nghttp2_http2_strerror(goaway->error_code);
}

static int on_frame_sent(UNUSED nghttp2_session *nghttp2, const nghttp2_frame *frame, void *context)
{
    struct h2_session *session = context;
    if (frame->hd.type == NGHTTP2_GOAWAY)
        note_goaway_sent(session, &frame->goaway);
    if (frame->hd.type == NGHTTP2_RST_STREAM)
        session->last_reset = MAX(session->last_reset, frame->hd.stream_id);
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
        return 0;
    h2_allowance_earn(&session->overhead, EARNED_PER_FRAME + (int64_t)(frame->hd.length / BYTES_PER_EARNING));
    struct h2_stream *stream = find_stream(session, frame->hd.stream_id);
    if (stream)
        h2_stream_note_sent(stream, frame);
    return 0;
}

/* nghttp2 closes a request that it cannot send, and leaves any other stream waiting. */
static int on_frame_not_sent(nghttp2_session *nghttp2, const nghttp2_frame *frame, int error, UNUSED void *context)
{
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat != NGHTTP2_HCAT_REQUEST &&
        error == NGHTTP2_ERR_FRAME_SIZE_ERROR)
        nghttp2_submit_rst_stream(nghttp2, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_INTERNAL_ERROR);
    return 0;
}

static int on_send_data(UNUSED nghttp2_session *nghttp2, UNUSED nghttp2_frame *frame, const uint8_t *header,
                        size_t length, nghttp2_data_source *source, void *context)
{
    struct buffer *output = &((struct h2_session *)context)->link.workspace->output;
    buffer_append(output, header, FRAME_HEADER_SIZE);
    h2_stream_take_output(source->ptr, length, output);
    return output->length < BATCH_SIZE ? 0 : NGHTTP2_ERR_PAUSE;
}

static int on_stream_closed(UNUSED nghttp2_session *nghttp2, int32_t id, uint32_t code, void *context)
{
    struct h2_session *session = context;
    struct h2_stream *stream = find_stream(session, id);
    /* A client can also make the server reset its streams, so this counts every stream that ends early. */
    if (stream && h2_stream_ran_its_course(stream))
        h2_allowance_earn(&session->resets, 1);
    else
        count_reset(session);
    if (!stream)
        return 0;
    if (code == NGHTTP2_REFUSED_STREAM)
        fail_by_reset(stream, code);
    else
        fail_malformed(session, stream, "the message breaks the rules of HTTP/2");
    h2_stream_leave_link(stream);
    return 0;
}

/* Returns whether there may be more. */
static bool send_batch(struct h2_session *session)
{
    struct h2_link *link = &session->link;
    struct buffer *output = &link->workspace->output;
    const uint8_t *data;
    ssize_t length = 0;
    while (output->length < BATCH_SIZE && (length = nghttp2_session_mem_send(link->nghttp2, &data)) > 0)
        buffer_append(output, data, (size_t)length);
    session->state.finished |= length < 0;
    bool is_full = output->length >= BATCH_SIZE;
    connection_send(link->connection, (struct slice[]){buffer_slice(output)}, 1);
    link->flushed += output->length;
    output->length = 0;
    return is_full;
}

static void on_flush(struct h2_job *job)
{
    struct h2_session *session = container_of(job, struct h2_session, link.flush);
    struct h2_link *link = &session->link;
    if (link->connection && !session->state.finished) {
        const struct connection_state *state = connection_state(link->connection);
        while (!state->queued && !state->broken && !state->ended && send_batch(session))
            continue;
        session->state.finished |=
            !nghttp2_session_want_read(link->nghttp2) && !nghttp2_session_want_write(link->nghttp2);
    }
    session->options.flushed(session->options.context);
}

void h2_session_abort(struct h2_session *session, uint32_t code)
{
    if (session->link.connection && !session->state.finished) {
        nghttp2_session_terminate_session(session->link.nghttp2, code);
        send_batch(session);
    }
    session->state.leaving = session->state.finished = true;
}

static void feed(struct h2_session *session, struct slice input)
{
    nghttp2_session *nghttp2 = session->link.nghttp2;
    ssize_t result = nghttp2_session_mem_recv(nghttp2, (const uint8_t *)input.data, input.length);
    charge_block(session);
    if (result == NGHTTP2_ERR_BAD_CLIENT_MAGIC)
        h2_session_abort(session, NGHTTP2_PROTOCOL_ERROR);
    else if (result < 0 || nghttp2_session_get_outbound_queue_size(nghttp2) > H2_MAX_QUEUED_FRAMES)
        h2_session_abort(session, NGHTTP2_ENHANCE_YOUR_CALM);
}

static nghttp2_frame_hd read_frame_header(const uint8_t *bytes)
{
    uint32_t words[2];
    memcpy(&words[0], bytes, sizeof *words);
    memcpy(&words[1], bytes + 5, sizeof *words);
    return (nghttp2_frame_hd){ntohl(words[0]) >> 8, (int32_t)(ntohl(words[1]) & INT32_MAX), bytes[3], bytes[4]};
}

/* Frames may still be on their way for a stream that this side has reset, but not for one that the client has ended. */
static bool was_ended_by_client(const struct h2_session *session, int32_t id)
{
    return is_server(session) && id % 2 && id <= session->last_begun && id > session->last_reset &&
           !session->state.leaving && !nghttp2_session_find_stream(session->link.nghttp2, id);
}

/* nghttp2 drops the frames that it ignores without a word, so they are counted and judged here. */
static void begin_frame(struct h2_session *session, nghttp2_frame_hd header)
{
    bool of_message = header.type == NGHTTP2_HEADERS || header.type == NGHTTP2_DATA;
    bool is_useful = header.type == NGHTTP2_HEADERS || header.type == NGHTTP2_CONTINUATION ||
                     (header.type == NGHTTP2_DATA && (header.length || header.flags & NGHTTP2_FLAG_END_STREAM));
    session->frame_left = FRAME_HEADER_SIZE + header.length;
    if (of_message && was_ended_by_client(session, header.stream_id))
        h2_session_abort(session, header.type == NGHTTP2_DATA ? NGHTTP2_STREAM_CLOSED : NGHTTP2_PROTOCOL_ERROR);
    else if (!is_useful && !h2_allowance_spend(&session->overhead, now_of(session)))
        h2_session_abort(session, NGHTTP2_ENHANCE_YOUR_CALM);
    if (header.type == NGHTTP2_HEADERS)
        session->last_begun = MAX(session->last_begun, header.stream_id);
}

/* Returns what is too short to be a frame's header. */
static struct slice receive(struct h2_session *session, struct slice input)
{
    while (input.length >= (session->frame_left ? 1 : FRAME_HEADER_SIZE) && !session->state.finished) {
        if (!session->frame_left) {
            begin_frame(session, read_frame_header((const uint8_t *)input.data));
            continue;
        }
        size_t length = MIN(session->frame_left, input.length);
        session->frame_left -= length;
        feed(session, (struct slice){input.data, length});
        input = slice_after(input, length);
    }
    return session->state.finished ? SLICE("") : input;
}

void h2_session_advance(struct h2_session *session)
{
    struct h2_link *link = &session->link;
    connection_consume(link->connection, receive(session, connection_state(link->connection)->input));
    h2_link_flush_soon(link);
    h2_workspace_notify(link->workspace);
}

void h2_session_announce_goaway(struct h2_session *session)
{
    if (!session->state.leaving)
        nghttp2_submit_shutdown_notice(session->link.nghttp2);
    session->state.leaving = true;
    h2_link_flush_soon(&session->link);
}

void h2_session_goaway(struct h2_session *session)
{
    refuse_new_streams(session, NGHTTP2_NO_ERROR, SLICE(""));
}

static void on_arrived(struct h2_link *link, struct http_stream *stream, const struct http_head *request)
{
    struct h2_session *session = container_of(link, struct h2_session, link);
    session->options.arrived(session->options.context, stream, request);
}

static nghttp2_session_callbacks *callbacks_new(void)
{
    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        abort();
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, on_send_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    return callbacks;
}

static nghttp2_option *option_new(bool for_server)
{
    nghttp2_option *option;
    if (nghttp2_option_new(&option) != 0)
        abort();
    nghttp2_option_set_no_auto_window_update(option, 1);
    nghttp2_option_set_no_closed_streams(option, 1);
    /* The largest head, with all that a proxy adds to it. */
    nghttp2_option_set_max_send_header_block_length(option, 4 * HTTP_MAX_HEAD_SIZE);
    /* Its own limit does not grow with the traffic, and the allowances take its place. */
    nghttp2_option_set_stream_reset_rate_limit(option, UINT32_MAX, UINT32_MAX);
    /* gRPC servers send messages that end in a space. */
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(option, !for_server);
    return option;
}

static void greet(struct h2_session *session)
{
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_MAX_HEAD_SIZE},
        is_server(session) ? (nghttp2_settings_entry){NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, H2_MAX_STREAMS}
                           : (nghttp2_settings_entry){NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };
    nghttp2_submit_settings(session->link.nghttp2, NGHTTP2_FLAG_NONE, settings, ARRAY_LENGTH(settings));
    nghttp2_session_set_local_window_size(session->link.nghttp2, NGHTTP2_FLAG_NONE, 0, H2_CONNECTION_WINDOW);
}

struct h2_session *h2_session_new(struct h2_workspace *workspace, const struct h2_session_options *options)
{
    struct h2_session *session = memory_new(struct h2_session);
    session->options = *options;
    session->frame_left = is_server(session) ? NGHTTP2_CLIENT_MAGIC_LEN : 0;
    session->link = (struct h2_link){workspace, .flush.run = on_flush, .arrived = on_arrived};
    nghttp2_session_callbacks *callbacks = callbacks_new();
    nghttp2_option *option = option_new(is_server(session));
    if ((is_server(session) ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(&session->link.nghttp2,
                                                                                         callbacks, session, option))
        abort();
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);
    greet(session);
    return session;
}

void h2_session_free(struct h2_session *session)
{
    nghttp2_session_del(session->link.nghttp2);
    list_remove(&session->link.flush.node);
    end_block(session);
    h2_header_block_free(&session->block);
    free(session);
}

struct h2_link *h2_session_link(struct h2_session *session)
{
    return &session->link;
}

const struct h2_session_state *h2_session_state(const struct h2_session *session)
{
    return &session->state;
}
