/*
 * Carries a message's body from one framing to another. Pure.
 *
 * Chunks are always written afresh, without their extensions, so the receiver never has to agree with the sender on
 * what a size line means.
 */
#pragma once

#include "gateway/head.h"

#define BODY_MAX_LINE 8192

enum body_state { BODY_DONE, BODY_BYTES, BODY_UNTIL_CLOSE, BODY_SIZE, BODY_CHUNK, BODY_CHUNK_END, BODY_TRAILERS };

struct body {
    uint64_t remaining; /* of the body, the chunk, or the room for trailers */
    enum body_state state;
    bool chunked_out;
};

struct body body_begin(enum framing framing, uint64_t length, bool chunked_out);
/*
 * Takes what it can off `*input`: all but an unfinished line and whatever follows the body. `*output` is what to send,
 * in the input or in `scratch`. Returns NULL, or what is wrong with the framing.
 */
const char *body_relay(struct body *body, struct slice *input, struct buffer *scratch, struct slice *output);
/* The sender has closed. Ends a body that lasts until then, and returns what is left to send. */
struct slice body_close(struct body *body);

static inline bool body_done(const struct body *body)
{
    return body->state == BODY_DONE;
}
