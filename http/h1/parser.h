/*
 * Reads the head of an HTTP/1.x message: its first line and its fields. Pure.
 *
 * A head is parsed once all of it is there, so its slices point into the caller's input. Whatever two parsers could
 * read in two ways is refused, also where llhttp would let it pass.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "http/stream.h"

enum h1_framing { H1_FRAMING_NONE, H1_FRAMING_LENGTH, H1_FRAMING_CHUNKED, H1_FRAMING_UNTIL_CLOSE };

struct h1_head {
    struct http_head head;
    size_t size;             /* in the input */
    enum h1_framing framing; /* as declared: the answer to HEAD has no body all the same */
    bool keep_alive;
    struct http_field fields[HTTP_MAX_FIELDS];
};

struct h1_error {
    enum http_failure failure;
    struct error cause;
};

enum h1_parse_result { H1_INCOMPLETE, H1_COMPLETE, H1_REFUSED };

/* `*scanned` starts at 0 and is kept between calls on a growing input, so that no line is looked at twice. */
enum h1_parse_result h1_parse_request(struct slice input, size_t *scanned, struct h1_head *parsed,
                                      struct h1_error *error);
/* Lines may end in a bare LF, as those of CGI scripts do; such a head is copied to `spare` and points there. */
enum h1_parse_result h1_parse_response(struct slice input, size_t *scanned, struct buffer *spare,
                                       struct h1_head *parsed, struct h1_error *error);
