/*
 * A stream is one request and its answer, in any version of HTTP and on either side of a connection.
 *
 * Its owner reads parts from it and writes parts to it: a head, data, trailers, the end. Back-pressure has two halves.
 * The owner writes nothing big unless the stream is `writable`, and pauses a stream whose data it cannot use yet.
 * After a 101, both directions carry bytes again, until each has ended a second time.
 *
 * `changed` runs from the loop whenever there may be more to read, more room to write or a new status. It never runs
 * from inside these functions, so the owner also looks at the status after each call. The owner must close every
 * stream, a failed one too, and may do so from `changed`.
 */
#pragma once

#include "base/time.h"
#include "http/message.h"

/* Any of these together, in this order. An interim response comes alone. */
struct http_part {
    const struct http_head *head;
    struct slice data;
    const struct http_head *trailers; /* only with `end` */
    bool end;
};

enum http_failure {
    HTTP_FAILURE_NONE,
    HTTP_FAILURE_MALFORMED,  /* before the stream is open: the server does not speak this version */
    HTTP_FAILURE_BROKEN_OFF, /* the peer closed or reset the stream before its end */
    /* Only on a server. The stream can still carry an answer that says so, as it can after HTTP_FAILURE_MALFORMED. */
    HTTP_FAILURE_HEAD_TOO_LARGE,
    HTTP_FAILURE_UNSUPPORTED,
    HTTP_FAILURE_TOO_SLOW,
    HTTP_FAILURE_OVERLOADED,
    /* Only on a client, and before anything is sent. */
    HTTP_FAILURE_REFUSED, /* nothing listens there */
    HTTP_FAILURE_CONNECT_TIMEOUT,
    HTTP_FAILURE_UNREACHABLE,
    HTTP_FAILURE_OUT_OF_DESCRIPTORS,
    HTTP_FAILURE_NO_SOCKET, /* for another reason on this side */
    HTTP_FAILURE_DISMISSED, /* by http_client_forget, while it was queued */
};

enum http_stream_phase { HTTP_STREAM_OPEN, HTTP_STREAM_QUEUED, HTTP_STREAM_CONNECTING };

struct http_stream_status {
    enum http_stream_phase phase;
    enum http_failure failure;
    const char *cause; /* of the failure; valid until the stream is closed */
    size_t queued;     /* bytes that have been written and have not left */
    instant moved_at;  /* monotonic; when anything last came or went */
    bool writable;
    bool peer_closed; /* it will send nothing more, though some of what it sent may be unread */

    /* Only on a server. */
    bool grpc; /* the request is a gRPC call, as far as its head could be read */

    /* Only on a client. */
    bool reused;      /* its connection has carried other streams */
    bool sent;        /* the peer may have seen some of the request */
    bool heard;       /* the peer has sent something */
    bool unprocessed; /* it has failed, and the peer certainly did not process the request */
    bool declined;    /* the peer has said so itself, and may take the request on another stream */
    bool cancelled;   /* the peer has reset it because it is no longer needed */
    bool dropped;     /* the peer has closed the connection without having said that it would */
};

struct http_stream;

struct http_stream_calls {
    bool (*read)(struct http_stream *stream, struct http_part *part);
    void (*write)(struct http_stream *stream, const struct http_part *part);
    void (*pause)(struct http_stream *stream, bool paused);
    struct http_stream_status (*status)(const struct http_stream *stream);
    bool (*delivered)(const struct http_stream *stream);
    void (*close)(struct http_stream *stream, bool discard);
};

/* Each implementation embeds this in a struct of its own. */
struct http_stream {
    const struct http_stream_calls *calls;
    void (*changed)(void *context);
    void *context;
};

static inline void http_stream_set_owner(struct http_stream *stream, void (*changed)(void *context), void *context)
{
    stream->changed = changed;
    stream->context = context;
}

/*
 * Takes all that has arrived, and returns false if that is nothing. The part is valid until this stream is paused or
 * closed, another stream of its server or client is read, or the loop runs. A failure may show only after a read.
 */
static inline bool http_stream_read(struct http_stream *stream, struct http_part *part)
{
    return stream->calls->read(stream, part);
}

/* Copies what it cannot send at once. */
static inline void http_stream_write(struct http_stream *stream, const struct http_part *part)
{
    stream->calls->write(stream, part);
}

/* Tells a client that expects it to send its body. */
static inline void http_stream_write_continue(struct http_stream *stream)
{
    http_stream_write(stream, &(struct http_part){&(struct http_head){.status = 100, .reason = SLICE("Continue")}});
}

/* Writes a whole message, and gives its head the body's length. */
static inline void http_stream_write_whole(struct http_stream *stream, struct http_head *head, struct slice body)
{
    head->has_length = true;
    head->length = body.length;
    http_stream_write(stream, &(struct http_part){head, body, .end = true});
}

/* Withholds or gives the peer's credit. Call it after each round of reads, so that their memory goes. */
static inline void http_stream_pause(struct http_stream *stream, bool paused)
{
    stream->calls->pause(stream, paused);
}

static inline struct http_stream_status http_stream_status(const struct http_stream *stream)
{
    return stream->calls->status(stream);
}

/* Only on a client: whether the peer's machine has acknowledged any of the request. No event tells of it, and asking
 * costs a system call. */
static inline bool http_stream_delivered(const struct http_stream *stream)
{
    return stream->calls->delivered(stream);
}

/*
 * Gives the stream up, and leaves its connection to other streams if it can. The peer cannot take a message that is cut
 * short for a whole one. Takes NULL.
 */
static inline void http_stream_close(struct http_stream *stream)
{
    if (stream)
        stream->calls->close(stream, false);
}

/* The same, for a peer that is going away: the connection takes no new stream. */
static inline void http_stream_discard(struct http_stream *stream)
{
    if (stream)
        stream->calls->close(stream, true);
}
