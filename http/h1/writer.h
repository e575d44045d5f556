/*
 * Writes messages as HTTP/1.1. Pure.
 *
 * Heads and chunks are always written afresh, so the receiver never has to agree with an earlier sender on what a line
 * means.
 */
#pragma once

#include "http/h1/parser.h"

/* What the form of a response depends on. */
struct h1_recipient {
    enum http_version version;
    bool head_only;  /* it asked with HEAD */
    bool keep_alive; /* its connection can take another request */
};

/* Both append a whole head, and return how its body is to be framed. */
enum h1_framing h1_write_request(struct buffer *out, const struct http_head *request, bool keep_alive);
/* Clears `keep_alive` if only closing can end the body. `date` is used if the response has none. */
enum h1_framing h1_write_response(struct buffer *out, const struct http_head *response, struct h1_recipient *recipient,
                                  struct slice date);
/* Appends what goes before and after the part's data, and returns the data to send between the two. */
struct slice h1_frame_part(enum h1_framing framing, const struct http_part *part, struct buffer *before,
                           struct buffer *after);
