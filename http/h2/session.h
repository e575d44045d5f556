/*
 * The protocol of one HTTP/2 connection, on either side. It feeds nghttp2, tells the streams what it finds, sends what
 * it has, and ends a peer's flood. The connection itself, and every time limit, are its owner's.
 *
 * The connection is always read, since each stream has its own back-pressure.
 */
#pragma once

#include "http/h2/stream.h"

struct h2_session;

struct h2_session_state {
    bool greeted;           /* the peer's SETTINGS have come */
    bool leaving;           /* either side has said GOAWAY */
    bool finished;          /* it has nothing more to send, and takes nothing more */
    const char *flaw;       /* or NULL. How the peer has broken the protocol or a limit */
    instant block_began_at; /* monotonic; 0 unless a header block is arriving */
    uint64_t streams_seen;  /* only on a server */
};

struct h2_session_options {
    /* NULL on a client. The rest is as for an http_request_handler. */
    void (*arrived)(void *context, struct http_stream *stream, const struct http_head *request);
    /* Runs from the loop after the session has sent what it could, so after every change. It may free the session. */
    void (*flushed)(void *context);
    void *context;
};

/* It has no connection yet: set that in its link. */
struct h2_session *h2_session_new(struct h2_workspace *workspace, const struct h2_session_options *options);
/* Its streams must have been dropped. */
void h2_session_free(struct h2_session *session);
struct h2_link *h2_session_link(struct h2_session *session);
/* It stays current for as long as the session lives. */
const struct h2_session_state *h2_session_state(const struct h2_session *session);

/* Call it on each event of the connection. Tells the owners of streams, so the session may be gone afterwards. */
void h2_session_advance(struct h2_session *session);
/* Announces the end to a client, and takes no more streams once those that were on their way have arrived. */
void h2_session_announce_goaway(struct h2_session *session);
/* Takes no more streams from now on. Those that it has run on. */
void h2_session_goaway(struct h2_session *session);
/* Sends GOAWAY at once if it can, for a connection that its owner is about to close. */
void h2_session_abort(struct h2_session *session, uint32_t code);
