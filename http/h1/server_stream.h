/* One request on an HTTP/1.x connection that a server has accepted: its body coming in, and its answer going out. */
#pragma once

#include "http/h1/workspace.h"

struct h1_server_stream;

/* What becomes of the connection after the stream. */
enum h1_disposition {
    H1_NEXT_REQUEST,
    H1_CLOSE,        /* the client has promised to send nothing more */
    H1_LINGER_CLOSE, /* it may still be sending */
    H1_RESET,        /* the answer is cut, and an orderly close would look like its end */
};

/* How the stream's connection serves it. These run from inside the stream's calls. */
struct h1_server_stream_host {
    struct h1_workspace *workspace;
    /* Returns the Date for an answer, and clears `*keep_alive` if the connection is to end after it. */
    struct slice (*begin_answer)(void *context, bool *keep_alive);
    /* Output has been queued. */
    void (*congested)(void *context);
    /* The owner has closed the stream, which is freed. */
    void (*closed)(void *context, enum h1_disposition disposition);
};

/* The request's head must have been consumed. */
struct h1_server_stream *h1_server_stream_new(const struct h1_server_stream_host *host, void *context,
                                              struct connection *connection, const struct h1_head *request);
/* For a client whose request could not be read. */
struct h1_server_stream *h1_server_stream_new_failed(const struct h1_server_stream_host *host, void *context,
                                                     struct connection *connection, const struct h1_error *error);
struct http_stream *h1_server_stream_interface(struct h1_server_stream *stream);
/* Gives the client up, as if it had reset the connection. */
void h1_server_stream_break(struct h1_server_stream *stream);
/* Call it when the owner has seen an event and keeps the stream. Returns false if that found the client gone. */
bool h1_server_stream_wait(struct h1_server_stream *stream);
