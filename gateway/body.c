#include "gateway/body.h"

/* Fifteen hex digits cannot overflow. */
#define MAX_CHUNK_SIZE ((uint64_t)1 << 60)

struct body body_begin(enum framing framing, uint64_t length, bool chunked_out)
{
    if (framing == FRAMING_CHUNKED)
        return (struct body){.state = BODY_SIZE, .chunked_out = chunked_out};
    if (framing == FRAMING_UNTIL_CLOSE)
        return (struct body){.state = BODY_UNTIL_CLOSE, .chunked_out = chunked_out};
    return (struct body){.state = framing == FRAMING_LENGTH && length ? BODY_BYTES : BODY_DONE, .remaining = length};
}

static struct slice take_bytes(struct body *body, struct slice *input, enum body_state next)
{
    struct slice bytes = {input->data, (size_t)MIN(body->remaining, input->length)};
    *input = slice_after(*input, bytes.length);
    body->remaining -= bytes.length;
    if (!body->remaining)
        body->state = next;
    return bytes;
}

static void append_data(const struct body *body, struct slice bytes, struct buffer *out)
{
    if (body->chunked_out) {
        syntax_append_number(out, bytes.length, 16);
        syntax_append(out, SLICE("\r\n"));
    }
    syntax_append(out, bytes);
    if (body->chunked_out)
        syntax_append(out, SLICE("\r\n"));
}

static int hex_value(char digit)
{
    digit = syntax_lower(digit);
    return digit >= '0' && digit <= '9' ? digit - '0' : digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

static const char *read_size(struct body *body, struct slice line, struct buffer *out)
{
    size_t digits = 0;
    uint64_t size = 0;
    for (; digits < line.length && hex_value(line.data[digits]) >= 0; digits++) {
        size = size * 16 + (uint64_t)hex_value(line.data[digits]);
        if (size >= MAX_CHUNK_SIZE)
            return "a chunk is too large";
    }
    struct slice extensions = slice_after(line, digits);
    if (!digits || (extensions.length && !syntax_begins(syntax_trim(extensions), SLICE(";"))))
        return "a chunk's size is not a hexadecimal number";
    body->state = size ? BODY_CHUNK : BODY_TRAILERS;
    body->remaining = size ? size : HEAD_MAX_SIZE;
    if (!size && body->chunked_out)
        syntax_append(out, SLICE("0\r\n"));
    return NULL;
}

static const char *read_trailer(struct body *body, struct slice line, struct buffer *out)
{
    if (!line.length) {
        body->state = BODY_DONE;
        if (body->chunked_out)
            syntax_append(out, SLICE("\r\n"));
        return NULL;
    }
    if (line.length > body->remaining)
        return "the trailers are too large";
    body->remaining -= line.length;
    struct slice value = line;
    struct slice name = syntax_take(&value, ':');
    if (name.length == line.length || !syntax_is_token(name))
        return "a trailer is not NAME: VALUE";
    /* Some servers merge trailers into the headers, so none may be a field that the gateway vouches for. */
    if (body->chunked_out && field_kind_of(name) == FIELD_OTHER)
        syntax_append_field(out, name, syntax_trim(value));
    return NULL;
}

static const char *read_line(struct body *body, struct slice line, struct buffer *out)
{
    if (!line.length || line.data[--line.length] != '\r' || !syntax_is_text(line))
        return "a line of the chunked body holds a bare CR or LF, or a control character";
    if (body->state == BODY_SIZE)
        return read_size(body, line, out);
    if (body->state == BODY_TRAILERS)
        return read_trailer(body, line, out);
    body->state = BODY_SIZE;
    return NULL;
}

static const char *relay_chunks(struct body *body, struct slice *input, struct buffer *out)
{
    while (input->length && !body_done(body)) {
        if (body->state == BODY_CHUNK) {
            append_data(body, take_bytes(body, input, BODY_CHUNK_END), out);
            continue;
        }
        size_t limit = body->state == BODY_CHUNK_END ? strlen("\r\n") : BODY_MAX_LINE;
        if (!memchr(input->data, '\n', MIN(input->length, limit))) {
            if (input->length < limit)
                return NULL;
            return body->state == BODY_CHUNK_END ? "a chunk is longer than its size" : "a chunk's line is too long";
        }
        const char *fault = read_line(body, syntax_take(input, '\n'), out);
        if (fault)
            return fault;
    }
    return NULL;
}

const char *body_relay(struct body *body, struct slice *input, struct buffer *scratch, struct slice *output)
{
    *output = SLICE("");
    if (!input->length || body_done(body))
        return NULL;
    if (body->state == BODY_BYTES) {
        *output = take_bytes(body, input, BODY_DONE);
        return NULL;
    }
    scratch->length = 0;
    if (body->state == BODY_UNTIL_CLOSE) {
        if (body->chunked_out)
            append_data(body, *input, scratch);
        *output = body->chunked_out ? buffer_slice(scratch) : *input;
        *input = slice_after(*input, input->length);
        return NULL;
    }
    const char *fault = relay_chunks(body, input, scratch);
    if (!fault)
        *output = buffer_slice(scratch);
    return fault;
}

struct slice body_close(struct body *body)
{
    if (body->state != BODY_UNTIL_CLOSE)
        return SLICE("");
    body->state = BODY_DONE;
    return body->chunked_out ? SLICE("0\r\n\r\n") : SLICE("");
}
