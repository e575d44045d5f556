/*
 * One HTTP/2 stream, on either side: what has arrived and its owner has not read, and what its owner has written and
 * has not left. Flow control bounds the first, and `writable` the second.
 *
 * A stream is freed once its owner has closed it and it has left its connection, in either order. An answer that its
 * owner has written goes out all the same.
 */
#pragma once

#include "http/h2/header_block.h"
#include "http/h2/workspace.h"

struct h2_stream;

/* What a stream knows of its connection. The session embeds it. */
struct h2_link {
    struct h2_workspace *workspace;
    nghttp2_session *nghttp2;
    struct h2_job flush;
    struct list streams;
    struct list backlog; /* those with output that waits, the one that has waited longest first */
    /* Only on a server. Runs from the loop, as an http_request_handler does. */
    void (*arrived)(struct h2_link *link, struct http_stream *stream, const struct http_head *request);
    struct connection *connection; /* NULL while it is being dialed */
    uint64_t flushed;              /* the bytes that had been given to it before the present flush */
    instant data_sent_at;          /* monotonic; on any stream */
    bool retired;                  /* only on a client: it takes no new stream */
};

/* Why a stream has failed. The flags are those of its status. */
struct h2_failure {
    enum http_failure failure;
    const char *cause; /* is copied */
    bool declined, cancelled, dropped;
    bool alone;           /* the peer has reset it, and the connection is sound */
    uint64_t unseen_from; /* or 0. The peer has certainly not read this byte of the connection, counted from 1 */
};

static inline void h2_link_flush_soon(struct h2_link *link)
{
    h2_workspace_queue(link->workspace, &link->workspace->flushes, &link->flush);
}

/* The stream after this one on a link; the first for NULL. */
struct h2_stream *h2_link_next(const struct h2_link *link, const struct h2_stream *stream);
/* Fails each stream that still expects something, and takes all off the link. */
void h2_link_drop_streams(struct h2_link *link, const struct h2_failure *failure);
/* Since when the stream that has waited longest has been unable to send. Monotonic, or NEVER. */
instant h2_link_stalled_since(const struct h2_link *link);
/* Resets the streams whose peer has given them no credit since then. */
void h2_link_reset_stalled(struct h2_link *link, instant since, bool calls_too);

/* For the client. The stream is its caller's, and on no link yet. */
struct h2_stream *h2_stream_new_outgoing(struct h2_workspace *workspace);
struct http_stream *h2_stream_interface(struct h2_stream *stream);
/* Puts a stream that has not begun on a link, or changes its phase there. */
void h2_stream_place(struct h2_stream *stream, struct h2_link *link, enum http_stream_phase phase, bool reused);
/* Whether its head has been written. */
bool h2_stream_begun(const struct h2_stream *stream);
/* Takes a stream that has not begun off its link, with this failure. */
void h2_stream_turn_down(struct h2_stream *stream, const struct h2_failure *failure);

struct h2_stream *h2_stream_of(const struct http_stream *interface);

/* The rest is for the session, which calls it from nghttp2's callbacks. */
struct h2_stream *h2_stream_new_incoming(struct h2_link *link, int32_t id);
/* What the stream's next header block is. */
enum h2_block_kind h2_stream_next_block(const struct h2_stream *stream);
void h2_stream_receive_block(struct h2_stream *stream, struct h2_header_block *block, bool ends);
void h2_stream_receive_data(struct h2_stream *stream, struct slice data);
void h2_stream_receive_end(struct h2_stream *stream);
/* Only the first failure counts, and on a client none after a whole answer. */
void h2_stream_fail(struct h2_stream *stream, const struct h2_failure *failure);
/* Moves this much of the stream's output to `out`. */
void h2_stream_take_output(struct h2_stream *stream, size_t length, struct buffer *out);
/* One of its HEADERS or DATA frames has been sent. */
void h2_stream_note_sent(struct h2_stream *stream, const nghttp2_frame *frame);
/* Whether this side has finished its message, or has chosen to give it up. */
bool h2_stream_ran_its_course(const struct h2_stream *stream);
/* nghttp2 has closed it. May free it. */
void h2_stream_leave_link(struct h2_stream *stream);
