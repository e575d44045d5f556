#include "http/h1/parser.h"

#include <llhttp.h>
#include <stdio.h>

/* Each one is compared with every field. */
#define MAX_CONNECTION_OPTIONS 32

#define MALFORMED(error, ...) refuse(error, HTTP_FAILURE_MALFORMED, __VA_ARGS__)

PRINTF_LIKE(3) static bool refuse(struct h1_error *error, enum http_failure failure, const char *format, ...)
{
    error->failure = failure;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->cause.message, sizeof error->cause.message, format, arguments);
    va_end(arguments);
    return false;
}

static bool check_line(struct slice line, bool first, struct h1_error *error)
{
    if (memchr(line.data, '\r', line.length))
        return MALFORMED(error, "a line holds a bare CR");
    if (line.length && (line.data[0] == ' ' || line.data[0] == '\t'))
        return MALFORMED(error, "a line is folded");
    if (!first && line.length && !http_is_token(slice_take(&line, ':')))
        return MALFORMED(error, "a header's name is empty, or holds a space or a separator");
    return true;
}

/* Looks for the empty line. `*scanned` ends at the start of the last line seen, and `*size` after the empty one. */
static enum h1_parse_result scan(struct slice input, bool bare_lf, size_t *scanned, size_t *size,
                                 struct h1_error *error)
{
    size_t limit = MIN(input.length, HTTP_MAX_HEAD_SIZE);
    for (const char *end; (end = memchr(input.data + *scanned, '\n', limit - *scanned));) {
        struct slice line = {input.data + *scanned, (size_t)(end - input.data) - *scanned};
        if (line.length && end[-1] == '\r') {
            line.length--;
        } else if (!bare_lf) {
            MALFORMED(error, "a line ends in a bare LF");
            return H1_REFUSED;
        }
        if (!check_line(line, *scanned == 0, error))
            return H1_REFUSED;
        *size = (size_t)(end - input.data) + 1;
        if (!line.length)
            return H1_COMPLETE;
        *scanned = *size;
    }
    if (input.length < HTTP_MAX_HEAD_SIZE)
        return H1_INCOMPLETE;
    refuse(error, HTTP_FAILURE_HEAD_TOO_LARGE, "the headers are larger than %zu KiB", HTTP_MAX_HEAD_SIZE / 1024);
    return H1_REFUSED;
}

static int on_name(llhttp_t *parser, const char *at, size_t length)
{
    struct h1_head *parsed = parser->data;
    if (parsed->head.field_count == HTTP_MAX_FIELDS)
        return HPE_USER;
    struct slice name = {at, length};
    parsed->fields[parsed->head.field_count++] = (struct http_field){name, SLICE(""), http_field_kind_of(name)};
    return HPE_OK;
}

static int on_value(llhttp_t *parser, const char *at, size_t length)
{
    struct h1_head *parsed = parser->data;
    parsed->fields[parsed->head.field_count - 1].value = slice_trim((struct slice){at, length});
    return HPE_OK;
}

static int on_end(UNUSED llhttp_t *parser)
{
    return HPE_PAUSED;
}

static bool parse(struct slice text, llhttp_type_t type, llhttp_t *parser, struct h1_head *parsed,
                  struct h1_error *error)
{
    static const llhttp_settings_t settings = {
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_end,
    };
    parsed->head = (struct http_head){.fields = parsed->fields};
    parsed->framing = H1_FRAMING_NONE;
    llhttp_init(parser, type, &settings);
    parser->data = parsed;
    llhttp_errno_t outcome = llhttp_execute(parser, text.data, text.length);
    if (outcome == HPE_USER)
        return refuse(error, HTTP_FAILURE_HEAD_TOO_LARGE, "there are more than %d headers", HTTP_MAX_FIELDS);
    struct slice first_line = text;
    if (outcome == HPE_INVALID_METHOD && http_is_token(slice_take(&first_line, ' ')))
        return refuse(error, HTTP_FAILURE_UNSUPPORTED, "the method is unknown");
    if (outcome != HPE_PAUSED)
        return MALFORMED(error, "not HTTP/1.1: %s", outcome ? llhttp_get_error_reason(parser) : "no first line");
    parsed->head.version = parser->http_minor ? HTTP_VERSION_1_1 : HTTP_VERSION_1_0;
    parsed->head.length = parser->content_length;
    return true;
}

static bool is_old(const struct h1_head *parsed)
{
    return parsed->head.version == HTTP_VERSION_1_0;
}

static bool is_version(struct slice text)
{
    return slice_equal(text, SLICE("HTTP/1.1")) || slice_equal(text, SLICE("HTTP/1.0"));
}

static bool read_framing(struct h1_head *parsed, const struct http_field *field, struct h1_error *error)
{
    if (parsed->framing != H1_FRAMING_NONE)
        return MALFORMED(error, "the body's length is given twice");
    if (field->kind == HTTP_FIELD_CONTENT_LENGTH) {
        parsed->framing = H1_FRAMING_LENGTH;
        parsed->head.has_length = true;
        return (field->value.length && parsed->head.length <= INT64_MAX) ||
               MALFORMED(error, "Content-Length is empty or too large");
    }
    parsed->framing = H1_FRAMING_CHUNKED;
    if (is_old(parsed))
        return MALFORMED(error, "HTTP/1.0 has no Transfer-Encoding");
    return slice_equal_nocase(field->value, SLICE("chunked")) ||
           MALFORMED(error, "Transfer-Encoding can only be chunked");
}

struct connection_options {
    struct slice names[MAX_CONNECTION_OPTIONS];
    size_t count;
    bool close, keep_alive, upgrade;
};

static bool read_options(struct connection_options *options, struct slice list, struct h1_error *error)
{
    while (list.length) {
        struct slice option = slice_trim(slice_take(&list, ','));
        if (slice_equal_nocase(option, SLICE("keep-alive")))
            options->keep_alive = true;
        else if (slice_equal_nocase(option, SLICE("close")))
            options->close = true;
        else if (slice_equal_nocase(option, SLICE("upgrade")))
            options->upgrade = true;
        else if (options->count == MAX_CONNECTION_OPTIONS)
            return MALFORMED(error, "Connection lists more than %d headers", MAX_CONNECTION_OPTIONS);
        else
            options->names[options->count++] = option;
    }
    return true;
}

static void mark_hop_fields(struct h1_head *parsed, const struct connection_options *options)
{
    for (size_t option = 0; option < options->count; option++) {
        for (struct http_field *field = parsed->fields; field < parsed->fields + parsed->head.field_count; field++) {
            if (field->kind != HTTP_FIELD_HOST && slice_equal_nocase(field->name, options->names[option]))
                field->kind = HTTP_FIELD_HOP;
        }
    }
}

static bool read_fields(struct h1_head *parsed, struct h1_error *error)
{
    struct connection_options options;
    options.count = 0;
    options.close = options.keep_alive = options.upgrade = false;
    for (const struct http_field *field = parsed->fields; field < parsed->fields + parsed->head.field_count; field++) {
        switch (field->kind) {
        case HTTP_FIELD_CONTENT_LENGTH:
        case HTTP_FIELD_TRANSFER_ENCODING:
            if (!read_framing(parsed, field, error))
                return false;
            break;
        case HTTP_FIELD_CONNECTION:
            if (!read_options(&options, field->value, error))
                return false;
            break;
        case HTTP_FIELD_UPGRADE:
            parsed->head.websocket |= http_list_has(field->value, SLICE("websocket"));
            break;
        case HTTP_FIELD_EXPECT:
            parsed->head.expects_continue |= !is_old(parsed) && slice_equal_nocase(field->value, SLICE("100-continue"));
            break;
        case HTTP_FIELD_TE:
            parsed->head.accepts_trailers |= !is_old(parsed) && http_list_has(field->value, SLICE("trailers"));
            break;
        default:
            break;
        }
    }
    parsed->keep_alive = !options.close && (!is_old(parsed) || options.keep_alive);
    parsed->head.websocket &= options.upgrade && !is_old(parsed);
    mark_hop_fields(parsed, &options);
    return true;
}

static bool read_host(struct h1_head *parsed, struct h1_error *error)
{
    size_t count = 0;
    parsed->head.authority = SLICE("");
    for (const struct http_field *field = parsed->fields; field < parsed->fields + parsed->head.field_count; field++) {
        if (field->kind == HTTP_FIELD_HOST) {
            parsed->head.authority = field->value;
            count++;
        }
    }
    if (count > 1 || (!parsed->head.authority.length && !is_old(parsed)))
        return MALFORMED(error, "a request needs exactly one Host");
    return http_is_host(parsed->head.authority) || MALFORMED(error, "Host is not a name or an address");
}

static bool read_target(struct h1_head *parsed, struct slice target, struct h1_error *error)
{
    if (!http_split_target(&parsed->head, target))
        return MALFORMED(error, "the target holds a character that must be percent-encoded");
    if (slice_begins_nocase(target, SLICE("/")))
        return true;
    if (!slice_begins_nocase(target, SLICE("http://")) && !slice_begins_nocase(target, SLICE("https://")))
        return MALFORMED(error, "the target is neither a path nor an http URL");
    slice_take(&parsed->head.path, '/');
    struct slice rest = parsed->head.path = slice_after(parsed->head.path, 1);
    parsed->head.authority = slice_take(&rest, '/');
    parsed->head.path = slice_after(parsed->head.path, parsed->head.authority.length);
    return (parsed->head.authority.length && http_is_host(parsed->head.authority)) ||
           MALFORMED(error, "the target's host is not valid");
}

static bool read_request(struct slice text, struct h1_head *parsed, struct h1_error *error)
{
    llhttp_t parser;
    if (!parse(text, HTTP_REQUEST, &parser, parsed, error))
        return false;
    parsed->size = text.length;
    struct slice line = slice_take(&text, '\r');
    parsed->head.method = slice_take(&line, ' ');
    struct slice target = slice_take(&line, ' ');
    if (!is_version(line))
        return MALFORMED(error, "the first line is not METHOD TARGET HTTP/1.1");
    if (parser.method == HTTP_CONNECT)
        return refuse(error, HTTP_FAILURE_UNSUPPORTED, "only WebSockets are tunnelled");
    if (!read_fields(parsed, error) || !read_host(parsed, error) || !read_target(parsed, target, error))
        return false;
    bool has_body = parsed->head.has_body = parsed->framing == H1_FRAMING_CHUNKED || parsed->head.length;
    parsed->head.websocket &= parser.method == HTTP_GET && !has_body;
    parsed->head.expects_continue &= has_body;
    return true;
}

enum h1_parse_result h1_parse_request(struct slice input, size_t *scanned, struct h1_head *parsed,
                                      struct h1_error *error)
{
    /* A TLS handshake may never hold a line's end. */
    if (input.length && !http_is_token((struct slice){input.data, 1})) {
        MALFORMED(error, "not HTTP/1.1: the request does not begin with a method");
        return H1_REFUSED;
    }
    size_t size = 0;
    enum h1_parse_result result = scan(input, false, scanned, &size, error);
    if (result != H1_COMPLETE)
        return result;
    return read_request((struct slice){input.data, size}, parsed, error) ? H1_COMPLETE : H1_REFUSED;
}

static struct slice with_crlf(struct slice text, struct buffer *spare)
{
    bool bare = false;
    for (struct slice rest = text; rest.length && !bare;) {
        struct slice line = slice_take(&rest, '\n');
        bare = !line.length || line.data[line.length - 1] != '\r';
    }
    if (!bare)
        return text;
    spare->length = 0;
    while (text.length) {
        struct slice line = slice_take(&text, '\n');
        buffer_append_slice(spare, slice_take(&line, '\r'));
        buffer_append_slice(spare, SLICE("\r\n"));
    }
    return buffer_slice(spare);
}

static bool read_response(struct slice text, struct h1_head *parsed, struct h1_error *error)
{
    llhttp_t parser;
    if (!parse(text, HTTP_RESPONSE, &parser, parsed, error))
        return false;
    struct slice line = slice_take(&text, '\r');
    parsed->head.status = parser.status_code;
    if (!is_version(slice_take(&line, ' ')) || slice_take(&line, ' ').length != 3 || parsed->head.status < 100 ||
        !http_is_text(line))
        return MALFORMED(error, "the first line is not HTTP/1.1 STATUS REASON");
    parsed->head.reason = line;
    if (!read_fields(parsed, error))
        return false;
    if (parsed->framing == H1_FRAMING_NONE)
        parsed->framing = H1_FRAMING_UNTIL_CLOSE;
    return true;
}

enum h1_parse_result h1_parse_response(struct slice input, size_t *scanned, struct buffer *spare,
                                       struct h1_head *parsed, struct h1_error *error)
{
    /* Another protocol may never send an empty line. */
    if (memcmp(input.data, "HTTP/", MIN(input.length, strlen("HTTP/"))) != 0) {
        MALFORMED(error, "not HTTP/1.1: the answer does not begin with its version");
        return H1_REFUSED;
    }
    size_t size = 0;
    enum h1_parse_result result = scan(input, true, scanned, &size, error);
    if (result != H1_COMPLETE)
        return result;
    if (!read_response(with_crlf((struct slice){input.data, size}, spare), parsed, error))
        return H1_REFUSED;
    parsed->size = size;
    return H1_COMPLETE;
}
