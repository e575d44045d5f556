#include "http/h2/header_block.h"

#define KEPT_CAPACITY 2048

struct field_lengths {
    uint32_t name, value;
};

static bool is_too_large(const struct h2_header_block *block)
{
    return block->size > HTTP_MAX_HEAD_SIZE || block->count > HTTP_MAX_FIELDS;
}

static void store(struct h2_header_block *block, struct slice name, struct slice value)
{
    struct field_lengths lengths = {(uint32_t)name.length, (uint32_t)value.length};
    size_t size = sizeof lengths + name.length + value.length;
    char *at = mempcpy(buffer_reserve(&block->fields, size), &lengths, sizeof lengths);
    memcpy(mempcpy(at, name.data, name.length), value.data, value.length);
    buffer_commit(&block->fields, size);
}

bool h2_header_block_add(struct h2_header_block *block, enum h2_block_kind kind, struct slice name, struct slice value)
{
    bool is_cookie = kind == H2_REQUEST && slice_equal(name, SLICE("cookie"));
    block->size += name.length + value.length + strlen(": \r\n");
    /* :authority stands for Host. */
    if (is_cookie ? !block->cookies.length : name.data[0] != ':' || slice_equal(name, SLICE(":authority")))
        block->count++;
    if (is_too_large(block))
        return block->size <= 2 * HTTP_MAX_HEAD_SIZE;
    if (!is_cookie) {
        store(block, name, slice_trim(value));
    } else if (value.length) {
        buffer_append_slice(&block->cookies, block->cookies.length ? SLICE("; ") : SLICE(""));
        buffer_append_slice(&block->cookies, value);
    }
    return true;
}

/* nghttp2 has checked the digits, and that they fit. */
static uint64_t number_of(struct slice digits)
{
    uint64_t number = 0;
    for (size_t i = 0; i < digits.length; i++)
        number = number * 10 + (uint64_t)(digits.data[i] - '0');
    return number;
}

/* The whole of :path is left in `path`. */
static void read_pseudo_field(struct http_head *head, struct slice name, struct slice value)
{
    if (slice_equal(name, SLICE(":status")))
        head->status = (int)number_of(value);
    else if (slice_equal(name, SLICE(":method")))
        head->method = value;
    else if (slice_equal(name, SLICE(":path")))
        head->path = value;
    else if (slice_equal(name, SLICE(":authority")))
        head->authority = value;
}

static void read_field(struct http_head *head, enum h2_block_kind block_kind, struct slice name, struct slice value)
{
    enum http_field_kind kind = http_field_kind_of(name);
    /* Some servers merge trailers into the headers, so none may be a field that a proxy vouches for. */
    if (block_kind == H2_TRAILERS && kind != HTTP_FIELD_OTHER)
        return;
    head->fields[head->field_count++] = (struct http_field){name, value, kind};
    if (kind == HTTP_FIELD_CONTENT_LENGTH) {
        head->has_length = true;
        head->length = number_of(value);
    }
    head->accepts_trailers |= kind == HTTP_FIELD_TE;
    head->expects_continue |= kind == HTTP_FIELD_EXPECT && slice_equal_nocase(value, SLICE("100-continue"));
}

static struct http_head *make_head(struct h2_header_block *block, enum h2_block_kind kind)
{
    if (block->cookies.length)
        store(block, SLICE("cookie"), buffer_slice(&block->cookies));
    size_t room = MIN(block->count, HTTP_MAX_FIELDS);
    struct http_head *head = memory_resize(NULL, sizeof *head + room * sizeof *head->fields + block->fields.length);
    const struct slice none = SLICE("");
    *head = (struct http_head){none, none, none, none, 0, none, HTTP_VERSION_2, .fields = (void *)(head + 1)};
    const char *at = memcpy(head->fields + room, buffer_slice(&block->fields).data, block->fields.length);
    for (const char *end = at + block->fields.length; at < end;) {
        struct field_lengths lengths;
        memcpy(&lengths, at, sizeof lengths);
        struct slice name = {at + sizeof lengths, lengths.name};
        struct slice value = {name.data + name.length, lengths.value};
        at = value.data + value.length;
        if (name.data[0] == ':')
            read_pseudo_field(head, name, value);
        else
            read_field(head, kind, name, value);
    }
    return head;
}

/* Leaves the request with one Host, as in HTTP/1.1. Returns what is wrong, or NULL. */
static const char *read_host(struct http_head *request)
{
    struct slice host = http_head_find(request, SLICE("host"));
    if (!host.data && request->authority.length)
        request->fields[request->field_count++] =
            (struct http_field){SLICE("host"), request->authority, HTTP_FIELD_HOST};
    else if (request->authority.length && !slice_equal_nocase(host, request->authority))
        return "Host differs from :authority";
    else if (host.data)
        request->authority = host;
    return request->authority.length && http_is_host(request->authority) ? NULL
                                                                         : ":authority is not a name or an address";
}

static struct h2_flaw read_request(struct http_head *request, bool ends)
{
    request->has_body = !ends;
    request->expects_continue &= !ends;
    if (slice_equal(request->method, SLICE("CONNECT")))
        return (struct h2_flaw){HTTP_FAILURE_UNSUPPORTED, "only WebSockets are tunnelled, and only in HTTP/1.1"};
    const char *cause = !slice_begins_nocase(request->path, SLICE("/")) ? ":path does not begin with a slash"
                        : !http_split_target(request, request->path)
                            ? ":path holds a character that must be percent-encoded"
                            : read_host(request);
    return (struct h2_flaw){cause ? HTTP_FAILURE_MALFORMED : HTTP_FAILURE_NONE, cause};
}

struct http_head *h2_header_block_finish(struct h2_header_block *block, enum h2_block_kind kind, bool ends,
                                         struct h2_flaw *flaw)
{
    struct http_head *head = make_head(block, kind);
    /* HTTP/1.1 has trailers only in place of a length. nghttp2 still holds the sender to it. */
    if (head->has_length && !ends && http_head_find(head, SLICE("trailer")).data)
        head->has_length = false;
    if (!is_too_large(block))
        *flaw = kind == H2_REQUEST ? read_request(head, ends) : (struct h2_flaw){0};
    else if (kind == H2_TRAILERS)
        *flaw = (struct h2_flaw){HTTP_FAILURE_MALFORMED, "the trailers are too large"};
    else
        *flaw = (struct h2_flaw){kind == H2_REQUEST ? HTTP_FAILURE_HEAD_TOO_LARGE : HTTP_FAILURE_MALFORMED,
                                 "the headers are larger than 64 KiB, or more than 1,024"};
    h2_header_block_clear(block);
    return head;
}

void h2_header_block_clear(struct h2_header_block *block)
{
    if (block->fields.capacity + block->cookies.capacity > KEPT_CAPACITY)
        h2_header_block_free(block);
    block->fields.length = block->cookies.length = block->count = block->size = 0;
}

void h2_header_block_free(struct h2_header_block *block)
{
    buffer_free(&block->fields);
    buffer_free(&block->cookies);
}
