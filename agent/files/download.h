/*
 * GET /files: sends a regular file as fast as the client takes it.
 *
 * A file that grows meanwhile is sent up to the size that it had. If it shrinks, the answer breaks off. A file that
 * holds more than its size says, as those in /proc do, is sent to its end.
 */
#pragma once

#include "agent/files/context.h"
#include "agent/system/user.h"
#include "http/stream.h"

/* Takes over the stream. `path` is the client's text. */
void download_start(struct files_context *context, struct http_stream *stream, const struct user *user,
                    const char *path, bool head_only);
