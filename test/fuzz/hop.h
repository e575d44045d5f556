/* One hop of HTTP through the gateway's pure parts, fed in pieces: what the request and response targets share. */
#pragma once

#include "http/h1/body.h"
#include "http/h1/writer.h"

#include <assert.h>

/* What comes out of a hop. Only whole messages count: how far a broken one got depends on the pieces. */
struct hop {
    struct buffer heads, payload, output;
    size_t messages;
    bool failed;
};

struct hop_reader {
    struct slice source;
    char *input; /* allocated to its exact size, so that the sanitizer sees a read past its end */
    size_t piece;
};

/* How a message's body arrives and leaves. */
struct hop_body {
    struct h1_body in;
    enum h1_framing out;
};

typedef enum h1_parse_result hop_head_reader(struct slice input, size_t *scanned, struct buffer *out, size_t *size,
                                             struct hop_body *body, const void *context);

static inline bool hop_read(struct hop_reader *reader, struct slice *input)
{
    if (!reader->source.length)
        return false;
    size_t count = MIN(reader->piece, reader->source.length);
    char *joined = memory_resize(NULL, input->length + count);
    memcpy(mempcpy(joined, input->data, input->length), reader->source.data, count);
    free(reader->input);
    reader->input = joined;
    *input = (struct slice){joined, input->length + count};
    reader->source = slice_after(reader->source, count);
    return true;
}

static inline bool hop_relay_body(struct hop_reader *reader, struct slice *input, struct hop_body *body,
                                  struct buffer *out, struct buffer *payload)
{
    static struct h1_body_scratch scratch;
    struct http_part part;
    do {
        AUTO_BUFFER struct buffer after = {0};
        if (h1_body_read(&body->in, input, !reader->source.length, &scratch, &part))
            return false;
        buffer_append_slice(out, h1_frame_part(body->out, &part, out, &after));
        buffer_append_slice(out, buffer_slice(&after));
        buffer_append_slice(payload, part.data);
        assert(part.end || input->length < HTTP_MAX_HEAD_SIZE + H1_MAX_CHUNK_LINE);
    } while (!part.end && hop_read(reader, input));
    return part.end;
}

static inline struct hop hop_run(struct slice source, size_t piece, hop_head_reader *read_head, const void *context)
{
    struct hop hop = {0};
    struct hop_reader reader = {.source = source, .piece = piece};
    struct slice input = SLICE("");
    while (!hop.failed && (input.length || hop_read(&reader, &input))) {
        AUTO_BUFFER struct buffer message = {0};
        AUTO_BUFFER struct buffer payload = {0};
        struct hop_body body;
        size_t scanned = 0;
        size_t size = 0;
        enum h1_parse_result result;
        while ((result = read_head(input, &scanned, &message, &size, &body, context)) == H1_INCOMPLETE &&
               hop_read(&reader, &input))
            continue;
        size_t head_length = message.length;
        bool ends_connection = result == H1_COMPLETE && body.out == H1_FRAMING_UNTIL_CLOSE;
        input = slice_after(input, size);
        hop.failed = result != H1_COMPLETE || !hop_relay_body(&reader, &input, &body, &message, &payload);
        if (hop.failed)
            break;
        hop.messages++;
        buffer_append(&hop.heads, message.data, head_length);
        buffer_append_slice(&hop.payload, buffer_slice(&payload));
        buffer_append_slice(&hop.output, buffer_slice(&message));
        if (ends_connection)
            break;
    }
    free(reader.input);
    return hop;
}

static inline void hop_free(struct hop *hop)
{
    buffer_free(&hop->heads);
    buffer_free(&hop->payload);
    buffer_free(&hop->output);
}

/* The pieces change nothing, and the next hop finds the same messages with the same bodies. */
static inline void hop_check(struct slice source, size_t piece, hop_head_reader *read_head, const void *context)
{
    CLEANUP(hop_free) struct hop whole = hop_run(source, SIZE_MAX, read_head, context);
    CLEANUP(hop_free) struct hop split = hop_run(source, piece, read_head, context);
    assert(whole.messages == split.messages && whole.failed == split.failed);
    assert(slice_equal(buffer_slice(&whole.heads), buffer_slice(&split.heads)));
    assert(slice_equal(buffer_slice(&whole.payload), buffer_slice(&split.payload)));

    for (struct slice lines = buffer_slice(&whole.heads); lines.length;) {
        struct slice line = slice_take(&lines, '\n');
        assert(line.length && line.data[--line.length] == '\r' && http_is_text(line));
    }

    CLEANUP(hop_free) struct hop next = hop_run(buffer_slice(&split.output), SIZE_MAX, read_head, context);
    assert(!next.failed && next.messages == whole.messages);
    assert(slice_equal(buffer_slice(&next.payload), buffer_slice(&whole.payload)));
}
