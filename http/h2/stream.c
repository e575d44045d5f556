#include "http/h2/stream.h"

#include "base/text.h"
#include "http/grpc.h"
#include "http/h2/limits.h"
#include "http/server.h"

/* Below this, a stream takes more output, so that small writes need not wait for each other. */
#define WRITABLE_BELOW ((size_t)16 * 1024)
/* About what a stream costs here and in nghttp2, beside its buffers. */
#define FIXED_SIZE ((size_t)1024)

struct incoming {
    struct buffer interims; /* of struct http_head * */
    struct http_head *head, *trailers;
    struct buffer data;
    size_t head_sizes;
    int interim_count;
    bool has_head; /* the final one has come */
    bool ended, end_read;
};

struct outgoing {
    struct buffer data;
    size_t taken; /* of `data` */
    struct http_head *trailers;
    instant waits_since;    /* while the stream is in the backlog */
    uint64_t offset;        /* on the connection, at or before its first byte */
    int unsent_heads;       /* that nghttp2 has queued */
    int interim_count;      /* that have been written */
    bool has_head;          /* the final one has been written */
    bool sent;              /* any of it */
    bool bodiless;          /* the answer can have no data */
    bool sending;           /* nghttp2 is taking `data` */
    bool ended, end_queued; /* by the owner, and to nghttp2 */
    bool end_sent;
};

struct h2_stream {
    struct http_stream interface;
    struct h2_workspace *workspace;
    struct h2_link *link; /* or NULL */
    struct list_node in_link, in_backlog;
    struct h2_job notice;
    int32_t id; /* 0 until a client has written its head */
    enum http_stream_phase phase;
    enum { NOT_YET_OWNED, OWNED, CLOSED } ownership;
    struct incoming in;
    struct outgoing out;
    struct h2_failure failure;
    instant moved_at;
    size_t charged;
    bool on_server, grpc, reused, paused;
    bool reset; /* by this side */
};

struct h2_stream *h2_stream_of(const struct http_stream *interface)
{
    return container_of(interface, struct h2_stream, interface);
}

static instant now_of(const struct h2_stream *stream)
{
    return clock_cached(stream->workspace->process);
}

static size_t unsent_length(const struct h2_stream *stream)
{
    return stream->out.data.length - stream->out.taken;
}

static bool has_unread(const struct h2_stream *stream)
{
    const struct incoming *in = &stream->in;
    return in->interims.length || in->head || in->data.length || (in->ended && !in->end_read);
}

static void charge(struct h2_stream *stream)
{
    budget_charge(stream->workspace->budget, &stream->charged,
                  FIXED_SIZE + stream->in.head_sizes + stream->in.data.capacity + stream->out.data.capacity +
                      (stream->out.trailers ? http_head_size(stream->out.trailers) : 0));
}

static void notify(struct h2_stream *stream)
{
    if (stream->ownership == OWNED || (stream->ownership == NOT_YET_OWNED && stream->in.has_head))
        h2_workspace_queue(stream->workspace, &stream->workspace->notices, &stream->notice);
}

/* The head is the caller's. */
static struct http_head *take_head(struct incoming *in)
{
    struct http_head *head = in->head;
    if (in->interims.length) {
        head = *(struct http_head **)in->interims.data;
        buffer_consume(&in->interims, sizeof(struct http_head *));
    } else {
        in->head = NULL;
    }
    return head;
}

static void drop_input(struct h2_stream *stream)
{
    struct incoming *in = &stream->in;
    while (in->interims.length || in->head)
        free(take_head(in));
    free(in->trailers);
    in->trailers = NULL;
    in->head_sizes = 0;
    in->end_read = true;
    buffer_free(&in->interims);
    buffer_free(&in->data);
    charge(stream);
}

static void drop_output(struct h2_stream *stream)
{
    list_remove(&stream->in_backlog);
    buffer_free(&stream->out.data);
    free(stream->out.trailers);
    stream->out.trailers = NULL;
    stream->out.taken = 0;
    charge(stream);
}

static void destroy(struct h2_stream *stream)
{
    drop_input(stream);
    list_remove(&stream->notice.node);
    budget_charge(stream->workspace->budget, &stream->charged, 0);
    free((char *)stream->failure.cause);
    free(stream);
}

static void reset(struct h2_stream *stream, uint32_t code)
{
    if (stream->reset)
        return;
    stream->reset = true;
    list_remove(&stream->in_backlog);
    nghttp2_submit_rst_stream(stream->link->nghttp2, NGHTTP2_FLAG_NONE, stream->id, code);
    h2_link_flush_soon(stream->link);
}

void h2_stream_fail(struct h2_stream *stream, const struct h2_failure *failure)
{
    bool is_final = failure->failure == HTTP_FAILURE_BROKEN_OFF || !stream->on_server;
    if (stream->on_server ? stream->out.end_sent : stream->in.ended)
        return;
    /* A server's stream that could still have carried an answer learns that it no longer can. */
    if (stream->failure.failure && (!stream->on_server || !is_final || stream->failure.failure == failure->failure))
        return;
    free((char *)stream->failure.cause);
    stream->failure = *failure;
    stream->failure.cause = text_copy(failure->cause);
    notify(stream);
}

/* Fails the stream for what this side has found. A server's owner then answers, and a client resets the stream. */
static void refuse_input(struct h2_stream *stream, enum http_failure failure, const char *cause)
{
    if (!stream->on_server) {
        failure = failure == HTTP_FAILURE_OVERLOADED ? HTTP_FAILURE_BROKEN_OFF : failure;
        reset(stream, NGHTTP2_CANCEL);
    }
    h2_stream_fail(stream, &(struct h2_failure){failure, cause});
}

static bool takes_input(const struct h2_stream *stream)
{
    return stream->ownership != CLOSED && !stream->failure.failure;
}

enum h2_block_kind h2_stream_next_block(const struct h2_stream *stream)
{
    return stream->in.has_head ? H2_TRAILERS : stream->on_server ? H2_REQUEST : H2_RESPONSE;
}

void h2_stream_receive_block(struct h2_stream *stream, struct h2_header_block *block, bool ends)
{
    struct incoming *in = &stream->in;
    enum h2_block_kind kind = h2_stream_next_block(stream);
    bool crowds = block->size > HTTP_CONGESTED_HEAD_SIZE && budget_spent(stream->workspace->budget);
    struct h2_flaw flaw;
    struct http_head *head = h2_header_block_finish(block, kind, ends, &flaw);
    bool interim = kind == H2_RESPONSE && http_is_interim(head);
    in->has_head |= !interim;
    if (kind == H2_REQUEST) {
        stream->grpc = grpc_is_message(head);
        stream->out.bodiless = slice_equal(head->method, SLICE("HEAD"));
    }
    if (!flaw.failure && crowds && stream->on_server)
        flaw = (struct h2_flaw){HTTP_FAILURE_OVERLOADED, "there is no room for such large headers now"};
    if (interim && ++in->interim_count > H2_MAX_INTERIMS)
        flaw = (struct h2_flaw){HTTP_FAILURE_MALFORMED, "there are too many interim responses"};
    if (flaw.failure)
        refuse_input(stream, flaw.failure, flaw.cause);
    if (!takes_input(stream) || (kind == H2_TRAILERS && !head->field_count)) {
        free(head);
        return;
    }
    if (interim)
        buffer_append(&in->interims, &head, sizeof(struct http_head *));
    else
        *(kind == H2_TRAILERS ? &in->trailers : &in->head) = head;
    in->head_sizes += http_head_size(head);
    stream->moved_at = now_of(stream);
    charge(stream);
    notify(stream);
}

void h2_stream_receive_data(struct h2_stream *stream, struct slice data)
{
    if (takes_input(stream) && stream->paused && stream->in.data.length &&
        h2_memory_exhausted(stream->workspace->budget)) {
        refuse_input(stream, HTTP_FAILURE_OVERLOADED, "there is no room for data that cannot be passed on now");
        buffer_free(&stream->in.data);
    }
    if (takes_input(stream)) {
        buffer_append_slice(&stream->in.data, data);
        stream->moved_at = now_of(stream);
        notify(stream);
    }
    charge(stream);
}

void h2_stream_receive_end(struct h2_stream *stream)
{
    if (!takes_input(stream))
        return;
    stream->in.ended = true;
    notify(stream);
}

static bool stream_read(struct http_stream *interface, struct http_part *part)
{
    struct h2_stream *stream = h2_stream_of(interface);
    struct h2_workspace *workspace = stream->workspace;
    struct incoming *in = &stream->in;
    if (!has_unread(stream) || (stream->on_server && stream->failure.failure))
        return false;
    h2_workspace_drop_read(workspace);
    bool interim = in->interims.length;
    workspace->read_head = take_head(in);
    if (!interim) {
        workspace->read_data = in->data;
        in->data = (struct buffer){0};
        in->head_sizes = 0;
        in->end_read = in->ended;
        workspace->read_trailers = in->trailers;
        in->trailers = NULL;
        charge(stream);
    }
    *part = (struct http_part){workspace->read_head, buffer_slice(&workspace->read_data), workspace->read_trailers,
                               in->end_read};
    return true;
}

/* Tops the peer's window up once half of it is used, less what has not been read. */
static void stream_pause(struct http_stream *interface, bool paused)
{
    struct h2_stream *stream = h2_stream_of(interface);
    stream->paused = paused;
    if (paused || !stream->link || !stream->in.has_head || stream->in.ended || stream->failure.failure)
        return;
    nghttp2_session *nghttp2 = stream->link->nghttp2;
    int32_t target = budget_spent(stream->workspace->budget) ? H2_STREAM_WINDOW_WHEN_CONGESTED : H2_STREAM_WINDOW;
    int32_t promised =
        nghttp2_session_get_stream_local_window_size(nghttp2, stream->id) + (int32_t)stream->in.data.length;
    if (promised > target / 2)
        return;
    nghttp2_submit_window_update(nghttp2, NGHTTP2_FLAG_NONE, stream->id, target - promised);
    stream->moved_at = now_of(stream);
    h2_link_flush_soon(stream->link);
}

/* Each batch of data is a source of its own. One that waited for more would need credit even to send trailers. */
static ssize_t offer_data(UNUSED nghttp2_session *nghttp2, UNUSED int32_t id, UNUSED uint8_t *into, size_t room,
                          uint32_t *flags, nghttp2_data_source *source, UNUSED void *session)
{
    struct h2_stream *stream = source->ptr;
    struct outgoing *out = &stream->out;
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (unsent_length(stream) > room)
        return (ssize_t)room;
    out->sending = false;
    out->end_queued = out->ended && !out->trailers;
    *flags |= NGHTTP2_DATA_FLAG_EOF | (out->end_queued ? 0 : NGHTTP2_DATA_FLAG_NO_END_STREAM);
    return (ssize_t)unsent_length(stream);
}

void h2_stream_take_output(struct h2_stream *stream, size_t length, struct buffer *out)
{
    buffer_append(out, buffer_slice(&stream->out.data).data + stream->out.taken, length);
    stream->out.taken += length;
    if (unsent_length(stream))
        return;
    buffer_free(&stream->out.data);
    stream->out.taken = 0;
    charge(stream);
    notify(stream);
}

static void queue_trailers(struct h2_stream *stream)
{
    struct h2_header_list *list = &stream->workspace->headers;
    h2_header_list_of_trailers(list, stream->out.trailers);
    stream->out.end_queued = true;
    stream->out.unsent_heads++;
    nghttp2_submit_trailer(stream->link->nghttp2, stream->id, list->fields, list->count);
}

/* Gives nghttp2 the next piece of the message, once it has sent the last. */
static void queue_next(struct h2_stream *stream)
{
    struct outgoing *out = &stream->out;
    if (out->unsent_heads || out->sending || stream->reset)
        return;
    if (out->end_queued) {
        /* The rest of the request is not needed. */
        if (stream->on_server && stream->ownership == CLOSED &&
            !nghttp2_session_get_stream_remote_close(stream->link->nghttp2, stream->id))
            reset(stream, NGHTTP2_NO_ERROR);
    } else if (unsent_length(stream) || (out->ended && !out->trailers)) {
        out->sending = true;
        out->waits_since = now_of(stream);
        list_append(&stream->link->backlog, &stream->in_backlog);
        nghttp2_submit_data(stream->link->nghttp2, NGHTTP2_FLAG_END_STREAM, stream->id,
                            &(nghttp2_data_provider){{.ptr = stream}, offer_data});
    } else if (out->ended) {
        queue_trailers(stream);
    } else if (stream->ownership == CLOSED) {
        reset(stream, NGHTTP2_INTERNAL_ERROR);
    }
}

void h2_stream_note_sent(struct h2_stream *stream, const nghttp2_frame *frame)
{
    struct outgoing *out = &stream->out;
    if (!out->sent)
        out->offset = stream->link->flushed;
    out->sent = true;
    out->end_sent = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    stream->moved_at = out->waits_since = now_of(stream);
    if (frame->hd.type == NGHTTP2_HEADERS) {
        out->unsent_heads--;
    } else {
        stream->link->data_sent_at = stream->moved_at;
        list_remove(&stream->in_backlog);
        if (out->sending)
            list_append(&stream->link->backlog, &stream->in_backlog);
    }
    queue_next(stream);
}

static void queue_head(struct h2_stream *stream, const struct http_head *head, bool ends)
{
    struct h2_workspace *workspace = stream->workspace;
    struct h2_header_list *list = &workspace->headers;
    if (stream->on_server)
        h2_header_list_of_response(list, head, http_date_at(&workspace->date, clock_wall(workspace->process)));
    else
        h2_header_list_of_request(list, head);
    int32_t id = nghttp2_submit_headers(stream->link->nghttp2, ends ? NGHTTP2_FLAG_END_STREAM : NGHTTP2_FLAG_NONE,
                                        stream->on_server ? stream->id : -1, NULL, list->fields, list->count, stream);
    /* Only running out of memory can fail it: a client retires a connection long before its last id. */
    if (id < 0)
        abort();
    stream->id = stream->on_server ? stream->id : id;
    stream->out.end_queued = ends;
    stream->out.unsent_heads++;
}

static bool takes_output(const struct h2_stream *stream)
{
    enum http_failure failure = stream->failure.failure;
    return stream->link && stream->phase == HTTP_STREAM_OPEN && !stream->reset &&
           (stream->on_server ? failure != HTTP_FAILURE_BROKEN_OFF : !failure);
}

static void stream_write(struct http_stream *interface, const struct http_part *part)
{
    struct h2_stream *stream = h2_stream_of(interface);
    struct outgoing *out = &stream->out;
    if (!takes_output(stream) || out->ended)
        return;
    bool interim = part->head && stream->on_server && http_is_interim(part->head);
    if (interim && ++out->interim_count > H2_MAX_INTERIMS)
        return;
    if (part->head && !interim) {
        out->has_head = true;
        out->bodiless |= stream->on_server && (part->head->status == 204 || part->head->status == 304);
    }
    if (!out->bodiless && part->data.length) {
        buffer_consume(&out->data, out->taken);
        out->taken = 0;
        buffer_append_slice(&out->data, part->data);
    }
    if (part->trailers && !out->bodiless)
        out->trailers = http_head_copy(part->trailers, 0);
    out->ended = part->end;
    if (part->head)
        queue_head(stream, part->head, out->ended && !unsent_length(stream) && !out->trailers);
    stream->moved_at = now_of(stream);
    charge(stream);
    queue_next(stream);
    h2_link_flush_soon(stream->link);
}

static bool is_unprocessed(const struct h2_stream *stream)
{
    const struct h2_failure *failure = &stream->failure;
    if (stream->in.has_head || stream->in.interim_count)
        return false;
    return !stream->out.sent || failure->declined ||
           (failure->unseen_from && stream->out.offset + 1 >= failure->unseen_from);
}

static struct http_stream_status stream_status(const struct http_stream *interface)
{
    const struct h2_stream *stream = h2_stream_of(interface);
    size_t queued = unsent_length(stream);
    struct http_stream_status status = {
        .phase = stream->phase,
        .queued = queued,
        .moved_at = stream->moved_at,
        .writable =
            takes_output(stream) && (budget_spent(stream->workspace->budget) ? !queued : queued < WRITABLE_BELOW),
        .grpc = stream->grpc,
    };
    /* What a server sent before it failed is read first. */
    if (stream->on_server || !has_unread(stream)) {
        status.failure = stream->failure.failure;
        status.cause = stream->failure.cause;
    }
    if (stream->on_server) {
        status.peer_closed = status.failure == HTTP_FAILURE_BROKEN_OFF;
        return status;
    }
    status.peer_closed = stream->in.ended || stream->failure.failure;
    status.reused = stream->reused && !stream->failure.alone;
    status.sent = stream->out.sent;
    status.heard = stream->in.has_head || stream->in.interim_count;
    status.unprocessed = status.failure && is_unprocessed(stream);
    status.declined = status.unprocessed && stream->failure.declined;
    status.cancelled = stream->failure.cancelled;
    status.dropped = stream->failure.dropped;
    return status;
}

/* It may say so a little early, since it knows only where the flush began that had the stream's head. */
static bool stream_delivered(const struct http_stream *interface)
{
    const struct h2_stream *stream = h2_stream_of(interface);
    if (!stream->out.sent || !stream->link)
        return stream->out.sent && !is_unprocessed(stream);
    return connection_delivered(stream->link->connection) > stream->out.offset;
}

void h2_stream_leave_link(struct h2_stream *stream)
{
    list_remove(&stream->in_link);
    stream->link = NULL;
    drop_output(stream);
    if (stream->ownership == OWNED)
        notify(stream);
    else
        destroy(stream);
}

static void stream_close(struct http_stream *interface, bool discard)
{
    struct h2_stream *stream = h2_stream_of(interface);
    struct h2_link *link = stream->link;
    stream->ownership = CLOSED;
    stream->workspace->owned_streams--;
    if (!link) {
        destroy(stream);
        return;
    }
    link->retired |= discard;
    h2_link_flush_soon(link);
    list_remove(&stream->notice.node);
    drop_input(stream);
    if (!stream->id)
        h2_stream_leave_link(stream);
    else if (!stream->on_server)
        reset(stream, NGHTTP2_CANCEL);
    else if (takes_output(stream))
        queue_next(stream);
}

static void on_notice(struct h2_job *job)
{
    struct h2_stream *stream = container_of(job, struct h2_stream, notice);
    if (stream->ownership == OWNED) {
        stream->interface.changed(stream->interface.context);
        return;
    }
    /* nghttp2 is about to reset it. */
    if (stream->failure.failure == HTTP_FAILURE_BROKEN_OFF)
        return;
    AUTO_FREE struct http_head *request = take_head(&stream->in);
    stream->ownership = OWNED;
    stream->workspace->owned_streams++;
    stream->in.head_sizes = 0;
    stream->in.end_read = request && !request->has_body;
    charge(stream);
    stream->link->arrived(stream->link, &stream->interface, stream->failure.failure ? NULL : request);
}

static struct h2_stream *stream_new(struct h2_workspace *workspace)
{
    static const struct http_stream_calls calls = {stream_read,   stream_write,     stream_pause,
                                                   stream_status, stream_delivered, stream_close};
    struct h2_stream *stream = memory_resize(NULL, sizeof *stream);
    *stream = (struct h2_stream){{&calls}, workspace, .notice.run = on_notice};
    stream->moved_at = now_of(stream);
    charge(stream);
    return stream;
}

struct h2_stream *h2_stream_new_incoming(struct h2_link *link, int32_t id)
{
    struct h2_stream *stream = stream_new(link->workspace);
    stream->on_server = true;
    stream->link = link;
    stream->id = id;
    list_append(&link->streams, &stream->in_link);
    return stream;
}

struct h2_stream *h2_stream_new_outgoing(struct h2_workspace *workspace)
{
    struct h2_stream *stream = stream_new(workspace);
    stream->ownership = OWNED;
    workspace->owned_streams++;
    return stream;
}

struct http_stream *h2_stream_interface(struct h2_stream *stream)
{
    return &stream->interface;
}

void h2_stream_place(struct h2_stream *stream, struct h2_link *link, enum http_stream_phase phase, bool reused)
{
    if (stream->link && stream->phase != phase)
        notify(stream);
    if (stream->link != link)
        list_append(&link->streams, &stream->in_link);
    stream->link = link;
    stream->phase = phase;
    stream->reused = reused;
}

bool h2_stream_begun(const struct h2_stream *stream)
{
    return stream->id;
}

void h2_stream_turn_down(struct h2_stream *stream, const struct h2_failure *failure)
{
    h2_stream_fail(stream, failure);
    h2_stream_leave_link(stream);
}

bool h2_stream_ran_its_course(const struct h2_stream *stream)
{
    return stream->out.end_sent || stream->reset;
}

struct h2_stream *h2_link_next(const struct h2_link *link, const struct h2_stream *stream)
{
    return list_entry(stream ? stream->in_link.next : link->streams.first, struct h2_stream, in_link);
}

void h2_link_drop_streams(struct h2_link *link, const struct h2_failure *failure)
{
    list_for_each(stream, &link->streams, struct h2_stream, in_link)
        h2_stream_turn_down(stream, failure);
}

instant h2_link_stalled_since(const struct h2_link *link)
{
    const struct h2_stream *oldest = list_first(&link->backlog, struct h2_stream, in_backlog);
    return oldest ? oldest->out.waits_since : NEVER;
}

void h2_link_reset_stalled(struct h2_link *link, instant since, bool calls_too)
{
    while (h2_link_stalled_since(link) <= since) {
        struct h2_stream *stream = list_first(&link->backlog, struct h2_stream, in_backlog);
        /* It has credit, and only waits for its turn on a connection that moves. */
        bool has_credit =
            link->data_sent_at > since && nghttp2_session_get_stream_remote_window_size(link->nghttp2, stream->id) > 0;
        /* Not reading is how a gRPC client asks a server to wait. */
        if (has_credit || (stream->grpc && stream->ownership == OWNED && !calls_too)) {
            stream->out.waits_since = now_of(stream);
            list_append(&link->backlog, &stream->in_backlog);
            continue;
        }
        h2_stream_fail(stream, &(struct h2_failure){HTTP_FAILURE_BROKEN_OFF, "the client has stopped reading"});
        list_remove(&stream->in_backlog);
        reset(stream, NGHTTP2_CANCEL);
    }
}
