/*
 * Follows the frames in one direction of a WebSocket, to tell where a close frame can go. Pure.
 *
 * It reads only the frames' headers and judges nothing, so any bytes are acceptable.
 */
#pragma once

#include "base/buffer.h"

/* Zeroed, it stands before the first frame. */
struct websocket_frames {
    uint64_t remaining; /* of the masking key and the payload; before that, the length as far as it has been read */
    enum { FRAMES_BETWEEN, FRAMES_LENGTH, FRAMES_LONG_LENGTH, FRAMES_PAYLOAD } state;
    uint8_t length_bytes; /* still to come */
    bool masked;
    bool closed; /* a close frame has begun */
};

void websocket_frames_pass(struct websocket_frames *frames, struct slice bytes);
/* Passes no more than the rest of the present frame, and returns how many bytes that was. */
size_t websocket_frames_finish(struct websocket_frames *frames, struct slice bytes);

static inline bool websocket_frames_between(const struct websocket_frames *frames)
{
    return frames->state == FRAMES_BETWEEN;
}

/* Appends a close frame with the code 1012, "service restart". A frame for a server needs a mask; 0 is for none. */
void websocket_frames_close(struct websocket_frames *frames, struct buffer *out, uint32_t mask);
