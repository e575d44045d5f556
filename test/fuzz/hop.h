/* One hop of HTTP through the gateway's pure parts, fed in pieces: what the request and response targets share. */
#pragma once

#include "gateway/rewrite.h"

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

typedef enum head_result hop_head_reader(struct slice input, size_t *scanned, struct buffer *out, size_t *size,
                                         struct body *body, const void *context);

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

static inline bool hop_relay_body(struct hop_reader *reader, struct slice *input, struct body *body, struct buffer *out,
                                  struct buffer *payload)
{
    AUTO_BUFFER struct buffer scratch = {0};
    struct body plain = *body;
    plain.chunked_out = false;
    do {
        struct slice bytes;
        struct slice same_input = *input;
        if (body_relay(body, input, &scratch, &bytes))
            return false;
        syntax_append(out, bytes);
        assert(!body_relay(&plain, &same_input, &scratch, &bytes));
        syntax_append(payload, bytes);
        assert(body_done(body) || input->length < BODY_MAX_LINE);
    } while (!body_done(body) && hop_read(reader, input));
    syntax_append(out, body_close(body));
    return body_done(body);
}

static inline struct hop hop_run(struct slice source, size_t piece, hop_head_reader *read_head, const void *context)
{
    struct hop hop = {0};
    struct hop_reader reader = {.source = source, .piece = piece};
    struct slice input = SLICE("");
    while (!hop.failed && (input.length || hop_read(&reader, &input))) {
        AUTO_BUFFER struct buffer message = {0};
        AUTO_BUFFER struct buffer payload = {0};
        struct body body;
        size_t scanned = 0;
        size_t size = 0;
        enum head_result result;
        while ((result = read_head(input, &scanned, &message, &size, &body, context)) == HEAD_INCOMPLETE &&
               hop_read(&reader, &input))
            continue;
        size_t head_length = message.length;
        bool ends_connection = result == HEAD_COMPLETE && body.state == BODY_SIZE && !body.chunked_out;
        input = slice_after(input, size);
        hop.failed = result != HEAD_COMPLETE || !hop_relay_body(&reader, &input, &body, &message, &payload);
        if (hop.failed)
            break;
        hop.messages++;
        buffer_append(&hop.heads, message.data, head_length);
        syntax_append(&hop.payload, buffer_slice(&payload));
        syntax_append(&hop.output, buffer_slice(&message));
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
        struct slice line = syntax_take(&lines, '\n');
        assert(line.length && line.data[--line.length] == '\r' && syntax_is_text(line));
    }

    CLEANUP(hop_free) struct hop next = hop_run(buffer_slice(&split.output), SIZE_MAX, read_head, context);
    assert(!next.failed && next.messages == whole.messages);
    assert(slice_equal(buffer_slice(&next.payload), buffer_slice(&whole.payload)));
}
