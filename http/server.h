/* How a server of any version of HTTP hands its streams over. */
#pragma once

#include "http/stream.h"

/*
 * Runs from the loop. The stream is the callee's, who closes it or sets its owner. `request` and `client_ip` are valid
 * during the call. `request` is NULL if no head could be read, and the stream's status then says why.
 * The callee must close such a stream before it returns.
 */
typedef void http_request_handler(void *context, struct http_stream *stream, const struct http_head *request,
                                  const char *client_ip);
