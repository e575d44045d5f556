#include "http/h1/body.h"

/* Fifteen hex digits cannot overflow. */
#define MAX_CHUNK_SIZE ((uint64_t)1 << 60)

#define BAD_LINE "a line of the chunked body holds a bare CR or LF, or a control character"
#define LONG_LINE "a chunk's line is too long"
#define LONG_TRAILERS "the trailers are too large"

struct h1_body h1_body_begin(enum h1_framing framing, uint64_t length)
{
    if (framing == H1_FRAMING_CHUNKED)
        return (struct h1_body){.state = H1_BODY_SIZE};
    if (framing == H1_FRAMING_UNTIL_CLOSE)
        return (struct h1_body){.state = H1_BODY_UNTIL_CLOSE};
    return (struct h1_body){length, framing == H1_FRAMING_LENGTH && length ? H1_BODY_BYTES : H1_BODY_DONE};
}

struct h1_body h1_body_of_response(const struct h1_head *response, bool asked_with_head)
{
    int status = response->head.status;
    if (status == 101)
        return h1_body_begin(H1_FRAMING_UNTIL_CLOSE, 0);
    bool bodiless = asked_with_head || status < 200 || status == 204 || status == 304;
    return h1_body_begin(bodiless ? H1_FRAMING_NONE : response->framing, response->head.length);
}

static struct slice take_bytes(struct h1_body *body, struct slice *input)
{
    struct slice bytes = {input->data, (size_t)MIN(body->remaining, input->length)};
    *input = slice_after(*input, bytes.length);
    body->remaining -= bytes.length;
    if (!body->remaining)
        body->state = body->state == H1_BODY_CHUNK ? H1_BODY_CHUNK_END : H1_BODY_DONE;
    return bytes;
}

/* One chunk is passed on where it lies, and several are joined. */
static void add_data(struct http_part *part, struct slice bytes, struct buffer *joined)
{
    if (!part->data.length) {
        part->data = bytes;
        joined->length = 0;
        return;
    }
    if (!joined->length)
        buffer_append_slice(joined, part->data);
    buffer_append_slice(joined, bytes);
    part->data = buffer_slice(joined);
}

static bool has_line(struct slice input, size_t limit)
{
    return memchr(input.data, '\n', MIN(input.length, limit));
}

static bool take_line(struct slice *input, struct slice *line)
{
    *line = slice_take(input, '\n');
    return line->length && line->data[--line->length] == '\r' && http_is_text(*line);
}

static int hex_value(char digit)
{
    digit = ascii_lower(digit);
    return digit >= '0' && digit <= '9' ? digit - '0' : digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

static const char *read_size(struct h1_body *body, struct slice line)
{
    size_t digits = 0;
    uint64_t size = 0;
    for (; digits < line.length && hex_value(line.data[digits]) >= 0; digits++) {
        size = size * 16 + (uint64_t)hex_value(line.data[digits]);
        if (size >= MAX_CHUNK_SIZE)
            return "a chunk is too large";
    }
    struct slice extensions = slice_after(line, digits);
    if (!digits || (extensions.length && !slice_begins_nocase(slice_trim(extensions), SLICE(";"))))
        return "a chunk's size is not a hexadecimal number";
    *body = (struct h1_body){size, size ? H1_BODY_CHUNK : H1_BODY_TRAILERS};
    return NULL;
}

static const char *list_trailers(struct slice lines, struct h1_body_scratch *scratch, struct http_part *part)
{
    struct http_head *trailers = &scratch->trailers;
    *trailers = (struct http_head){.fields = scratch->fields};
    for (struct slice value; lines.length && take_line(&lines, &value);) {
        struct slice name = slice_take(&value, ':');
        if (trailers->field_count == HTTP_MAX_FIELDS)
            return LONG_TRAILERS;
        /* Some servers merge trailers into the headers, so none may be a field that a proxy vouches for. */
        if (http_field_kind_of(name) == HTTP_FIELD_OTHER)
            http_head_add(trailers, name, slice_trim(value));
    }
    part->trailers = trailers->field_count ? trailers : NULL;
    return NULL;
}

/* They stay in the input until all of them are there. */
static const char *read_trailers(struct h1_body *body, struct slice *input, struct h1_body_scratch *scratch,
                                 struct http_part *part)
{
    struct slice rest = slice_after(*input, body->remaining);
    while (has_line(rest, H1_MAX_CHUNK_LINE)) {
        struct slice line;
        if (!take_line(&rest, &line))
            return BAD_LINE;
        if (!line.length) {
            struct slice lines = {input->data, body->remaining};
            *input = rest;
            *body = (struct h1_body){0};
            return list_trailers(lines, scratch, part);
        }
        body->remaining = input->length - rest.length;
        if (body->remaining > HTTP_MAX_HEAD_SIZE)
            return LONG_TRAILERS;
        if (!memchr(line.data, ':', line.length) || !http_is_token(slice_take(&line, ':')))
            return "a trailer is not NAME: VALUE";
    }
    return rest.length < H1_MAX_CHUNK_LINE ? NULL : LONG_LINE;
}

static const char *read_chunks(struct h1_body *body, struct slice *input, struct h1_body_scratch *scratch,
                               struct http_part *part)
{
    while (input->length && body->state != H1_BODY_TRAILERS) {
        if (body->state == H1_BODY_CHUNK) {
            add_data(part, take_bytes(body, input), &scratch->data);
            continue;
        }
        bool at_chunk_end = body->state == H1_BODY_CHUNK_END;
        size_t limit = at_chunk_end ? strlen("\r\n") : H1_MAX_CHUNK_LINE;
        if (!has_line(*input, limit))
            return input->length < limit ? NULL : at_chunk_end ? "a chunk is longer than its size" : LONG_LINE;
        struct slice line;
        if (!take_line(input, &line))
            return BAD_LINE;
        body->state = H1_BODY_SIZE;
        const char *flaw = at_chunk_end ? NULL : read_size(body, line);
        if (flaw)
            return flaw;
    }
    return body->state == H1_BODY_TRAILERS ? read_trailers(body, input, scratch, part) : NULL;
}

const char *h1_body_read(struct h1_body *body, struct slice *input, bool closed, struct h1_body_scratch *scratch,
                         struct http_part *part)
{
    const char *flaw = NULL;
    part->data = SLICE("");
    part->trailers = NULL;
    if (body->state == H1_BODY_BYTES) {
        part->data = take_bytes(body, input);
    } else if (body->state == H1_BODY_UNTIL_CLOSE) {
        part->data = *input;
        *input = slice_after(*input, input->length);
        body->state = closed ? H1_BODY_DONE : H1_BODY_UNTIL_CLOSE;
    } else if (!h1_body_done(body)) {
        flaw = read_chunks(body, input, scratch, part);
    }
    part->end = h1_body_done(body);
    return flaw;
}
