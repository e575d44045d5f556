#include "http/h1/writer.h"

#define CRLF SLICE("\r\n")
#define UPGRADE_FIELDS SLICE("Connection: Upgrade\r\nUpgrade: websocket\r\n")

static void append_field(struct buffer *out, struct slice name, struct slice value)
{
    size_t length = name.length + value.length + 4;
    char *at = buffer_reserve(out, length);
    at = mempcpy(at, name.data, name.length);
    at = mempcpy(at, ": ", 2);
    at = mempcpy(at, value.data, value.length);
    at[0] = '\r';
    at[1] = '\n';
    buffer_commit(out, length);
}

static enum h1_framing append_length(struct buffer *out, uint64_t length)
{
    buffer_append_slice(out, SLICE("Content-Length: "));
    buffer_append_number(out, length, 10);
    buffer_append_slice(out, CRLF);
    return H1_FRAMING_LENGTH;
}

static enum h1_framing append_chunked(struct buffer *out)
{
    buffer_append_slice(out, SLICE("Transfer-Encoding: chunked\r\n"));
    return H1_FRAMING_CHUNKED;
}

enum h1_framing h1_write_request(struct buffer *out, const struct http_head *request, bool keep_alive)
{
    buffer_append_slice(out, request->method);
    buffer_append_slice(out, SLICE(" "));
    buffer_append_slice(out, request->path.length ? request->path : SLICE("/"));
    buffer_append_slice(out, request->query);
    buffer_append_slice(out, SLICE(" HTTP/1.1\r\n"));
    append_field(out, SLICE("Host"), request->authority);
    http_for_each_field(field, request) {
        if (!http_field_is_hop_by_hop(field) && field->kind != HTTP_FIELD_HOST && field->kind != HTTP_FIELD_EXPECT)
            append_field(out, field->name, field->value);
    }
    enum h1_framing framing = request->has_length ? append_length(out, request->length)
                              : request->has_body ? append_chunked(out)
                                                  : H1_FRAMING_NONE;
    if (request->expects_continue)
        buffer_append_slice(out, SLICE("Expect: 100-continue\r\n"));
    if (request->websocket)
        buffer_append_slice(out, UPGRADE_FIELDS);
    else if (request->accepts_trailers)
        buffer_append_slice(out, SLICE("Connection: TE\r\nTE: trailers\r\n"));
    if (!keep_alive)
        buffer_append_slice(out, SLICE("Connection: close\r\n"));
    buffer_append_slice(out, CRLF);
    return framing;
}

static enum h1_framing frame_response(struct buffer *out, const struct http_head *response,
                                      struct h1_recipient *recipient)
{
    if (response->has_length && response->status != 204)
        append_length(out, response->length);
    if (recipient->head_only || response->status == 204 || response->status == 304)
        return H1_FRAMING_NONE;
    if (response->has_length)
        return H1_FRAMING_LENGTH;
    if (recipient->version != HTTP_VERSION_1_0)
        return append_chunked(out);
    recipient->keep_alive = false;
    return H1_FRAMING_UNTIL_CLOSE;
}

enum h1_framing h1_write_response(struct buffer *out, const struct http_head *response, struct h1_recipient *recipient,
                                  struct slice date)
{
    buffer_append_slice(out, SLICE("HTTP/1.1 "));
    buffer_append_number(out, (uint64_t)response->status, 10);
    buffer_append_slice(out, SLICE(" "));
    buffer_append_slice(out, response->reason);
    buffer_append_slice(out, CRLF);
    bool dated = false;
    http_for_each_field(field, response) {
        dated |= field->kind == HTTP_FIELD_DATE;
        if (!http_field_is_hop_by_hop(field))
            append_field(out, field->name, field->value);
    }
    enum h1_framing framing = H1_FRAMING_NONE;
    if (response->status == 101) {
        buffer_append_slice(out, UPGRADE_FIELDS);
        recipient->keep_alive = false;
        framing = H1_FRAMING_UNTIL_CLOSE;
    } else if (!http_is_interim(response)) {
        if (!dated)
            append_field(out, SLICE("Date"), date);
        framing = frame_response(out, response, recipient);
        if (!recipient->keep_alive)
            buffer_append_slice(out, SLICE("Connection: close\r\n"));
        else if (recipient->version == HTTP_VERSION_1_0)
            buffer_append_slice(out, SLICE("Connection: keep-alive\r\n"));
    }
    buffer_append_slice(out, CRLF);
    return framing;
}

struct slice h1_frame_part(enum h1_framing framing, const struct http_part *part, struct buffer *before,
                           struct buffer *after)
{
    if (framing != H1_FRAMING_CHUNKED)
        return framing == H1_FRAMING_NONE ? SLICE("") : part->data;
    if (part->data.length) {
        buffer_append_number(before, part->data.length, 16);
        buffer_append_slice(before, CRLF);
        buffer_append_slice(after, CRLF);
    }
    if (!part->end)
        return part->data;
    buffer_append_slice(after, SLICE("0\r\n"));
    for (size_t i = 0; part->trailers && i < part->trailers->field_count; i++)
        append_field(after, part->trailers->fields[i].name, part->trailers->fields[i].value);
    buffer_append_slice(after, CRLF);
    return part->data;
}
