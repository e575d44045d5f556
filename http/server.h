/* How a server of any version of HTTP hands its streams over. */
#pragma once

#include "http/stream.h"

/* How long a server discards input before it closes, so that a reset does not overtake its last answer. */
#define HTTP_LINGER_TIME (2 * SECOND)
/* A connection that was used more recently than this may have a request on its way, and is not shed. */
#define HTTP_SHED_AFTER SECOND
/* The largest head that is taken while the budget of buffered bytes is spent. */
#define HTTP_CONGESTED_HEAD_SIZE ((size_t)8 * 1024)

/*
 * Runs from the loop. The stream is the callee's, who closes it or sets its owner. `request` and `client_ip` are valid
 * during the call. `request` is NULL if no head could be read, and the stream's status then says why.
 * The callee must close such a stream before it returns.
 */
typedef void http_request_handler(void *context, struct http_stream *stream, const struct http_head *request,
                                  const char *client_ip);

struct http_server_options {
    size_t max_connections;
    duration header_timeout; /* for a request's head, and for a new connection's first byte */
    duration idle_timeout;   /* between requests */
    duration stall_timeout;  /* for a client that does not read its answer */
    http_request_handler *handle;
    void *context;
};
