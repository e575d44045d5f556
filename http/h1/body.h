/* Reads the body of an HTTP/1.x message out of its framing. Chunk extensions are dropped. Pure. */
#pragma once

#include "http/h1/parser.h"

#define H1_MAX_CHUNK_LINE 8192

/* Zeroed, it has ended. */
struct h1_body {
    uint64_t remaining; /* of the body or the chunk; among the trailers, how many of their bytes have been checked */
    enum {
        H1_BODY_DONE,
        H1_BODY_BYTES,
        H1_BODY_UNTIL_CLOSE,
        H1_BODY_SIZE,
        H1_BODY_CHUNK,
        H1_BODY_CHUNK_END,
        H1_BODY_TRAILERS
    } state;
};

/* Where a part lies that is not one piece of the input. Zero `data`, and free it in the end. */
struct h1_body_scratch {
    struct buffer data;
    struct http_head trailers;
    struct http_field fields[HTTP_MAX_FIELDS];
};

struct h1_body h1_body_begin(enum h1_framing framing, uint64_t length);
/* What follows this head. After a 101 that is the rest of the connection. */
struct h1_body h1_body_of_response(const struct h1_head *response, bool asked_with_head);
/*
 * Takes what it can off `*input`: all but an unfinished line, unfinished trailers, and whatever follows the body. Sets
 * the part's data, trailers and end. `closed` says that the sender has closed in good order after this input. Returns
 * NULL, or what is wrong with the framing.
 */
const char *h1_body_read(struct h1_body *body, struct slice *input, bool closed, struct h1_body_scratch *scratch,
                         struct http_part *part);

static inline bool h1_body_done(const struct h1_body *body)
{
    return body->state == H1_BODY_DONE;
}
