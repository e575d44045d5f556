#include "gateway/proxy/websocket_frames.h"

#define OPCODE_BITS 0x0f
#define OPCODE_CLOSE 0x08
#define FINAL_BIT 0x80
#define MASK_BIT 0x80
#define MASK_SIZE 4
#define LENGTH_IN_2_BYTES 126
#define LENGTH_IN_8_BYTES 127
#define SERVICE_RESTART 1012

static void begin_payload(struct websocket_frames *frames)
{
    if (frames->masked)
        frames->remaining = MIN(frames->remaining, UINT64_MAX - MASK_SIZE) + MASK_SIZE;
    frames->state = frames->remaining ? FRAMES_PAYLOAD : FRAMES_BETWEEN;
}

static void read_length(struct websocket_frames *frames, uint8_t byte)
{
    uint8_t length = byte & (uint8_t)~MASK_BIT;
    frames->masked = byte & MASK_BIT;
    if (length < LENGTH_IN_2_BYTES) {
        frames->remaining = length;
        begin_payload(frames);
    } else {
        frames->length_bytes = length == LENGTH_IN_8_BYTES ? 8 : 2;
        frames->state = FRAMES_LONG_LENGTH;
    }
}

/* Takes one byte of a header, or as much of a payload as is there. */
static size_t take(struct websocket_frames *frames, const char *data, size_t length)
{
    uint8_t byte = (uint8_t)*data;
    switch (frames->state) {
    case FRAMES_BETWEEN:
        frames->closed |= (byte & OPCODE_BITS) == OPCODE_CLOSE;
        frames->state = FRAMES_LENGTH;
        return 1;
    case FRAMES_LENGTH:
        read_length(frames, byte);
        return 1;
    case FRAMES_LONG_LENGTH:
        frames->remaining = frames->remaining << 8 | byte;
        if (!--frames->length_bytes)
            begin_payload(frames);
        return 1;
    default:
        length = (size_t)MIN(frames->remaining, length);
        frames->remaining -= length;
        if (!frames->remaining)
            frames->state = FRAMES_BETWEEN;
        return length;
    }
}

void websocket_frames_pass(struct websocket_frames *frames, struct slice bytes)
{
    for (size_t at = 0; at < bytes.length;)
        at += take(frames, bytes.data + at, bytes.length - at);
}

size_t websocket_frames_finish(struct websocket_frames *frames, struct slice bytes)
{
    size_t at = 0;
    while (at < bytes.length && !websocket_frames_between(frames))
        at += take(frames, bytes.data + at, bytes.length - at);
    return at;
}

void websocket_frames_close(struct websocket_frames *frames, struct buffer *out, uint32_t mask)
{
    frames->closed = true;
    uint8_t key[MASK_SIZE];
    memcpy(key, &mask, sizeof key);
    const uint8_t code[] = {(SERVICE_RESTART >> 8) ^ key[0], (SERVICE_RESTART & 0xff) ^ key[1]};
    const uint8_t head[] = {FINAL_BIT | OPCODE_CLOSE, (mask ? MASK_BIT : 0) | sizeof code};
    buffer_append(out, head, sizeof head);
    if (mask)
        buffer_append(out, key, sizeof key);
    buffer_append(out, code, sizeof code);
}
