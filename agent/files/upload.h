/* POST /files: reads a request's body as fast as it can be written, unpacks it if it is gzip, and answers. */
#pragma once

#include "agent/files/context.h"
#include "agent/system/user.h"
#include "http/stream.h"

/* An upload that sends nothing for this long is given up. */
#define UPLOAD_SILENCE (10 * MINUTE)
/* Further gzip uploads wait for their turn. */
#define UPLOAD_MAX_UNPACKING 32

/* Takes over the stream, and the user, whom it leaves zeroed. `path` is the client's text, or NULL. */
void upload_start(struct files_context *context, struct http_stream *stream, const struct http_head *request,
                  struct user *user, const char *path);
