#include "gateway/head.h"

#include <llhttp.h>

/* Each one is compared with every field. */
#define MAX_CONNECTION_OPTIONS 32

#define MALFORMED(refusal, ...) refusal_set(refusal, REFUSAL_BAD_REQUEST, __VA_ARGS__)

static char fold(char letter)
{
    return (char)(letter == '_' ? '-' : syntax_lower(letter));
}

bool field_names_alike(struct slice a, struct slice b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++) {
        if (fold(a.data[i]) != fold(b.data[i]))
            return false;
    }
    return true;
}

enum field_kind field_kind_of(struct slice name)
{
#define KNOWN(literal, kind) \
    { \
        {literal, sizeof(literal) - 1}, kind \
    }
    static const struct {
        struct slice name;
        enum field_kind kind;
    } known[] = {
        KNOWN("host", FIELD_HOST),
        KNOWN("date", FIELD_DATE),
        KNOWN("content-length", FIELD_CONTENT_LENGTH),
        KNOWN("content-type", FIELD_CONTENT_TYPE),
        KNOWN("connection", FIELD_CONNECTION),
        KNOWN("authorization", FIELD_AUTHORIZATION),
        KNOWN("cookie", FIELD_COOKIE),
        KNOWN("expect", FIELD_EXPECT),
        KNOWN("keep-alive", FIELD_HOP),
        KNOWN("proxy-authenticate", FIELD_HOP),
        KNOWN("proxy-authorization", FIELD_HOP),
        KNOWN("proxy-connection", FIELD_HOP),
        KNOWN("te", FIELD_TE),
        KNOWN("transfer-encoding", FIELD_TRANSFER_ENCODING),
        KNOWN("upgrade", FIELD_UPGRADE),
        KNOWN("x-forwarded-for", FIELD_FORWARDED_FOR),
        KNOWN("x-forwarded-host", FIELD_FORWARDED_PLACE),
        KNOWN("x-forwarded-prefix", FIELD_FORWARDED_PLACE),
        KNOWN("x-forwarded-proto", FIELD_FORWARDED_PROTO),
    };
#undef KNOWN
    if (field_names_alike((struct slice){name.data, MIN(name.length, strlen("berth-"))}, SLICE("berth-")))
        return FIELD_BERTH;
    for (size_t i = 0; i < ARRAY_LENGTH(known); i++) {
        if (field_names_alike(name, known[i].name))
            return memchr(name.data, '_', name.length) ? FIELD_HOP : known[i].kind;
    }
    return FIELD_OTHER;
}

static bool check_line(struct slice line, bool first, struct refusal *refusal)
{
    if (memchr(line.data, '\r', line.length))
        return MALFORMED(refusal, "a line holds a bare CR");
    if (line.length && (line.data[0] == ' ' || line.data[0] == '\t'))
        return MALFORMED(refusal, "a line is folded");
    if (!first && line.length && !syntax_is_token(syntax_take(&line, ':')))
        return MALFORMED(refusal, "a header's name is empty, or holds a space or a separator");
    return true;
}

/* Looks for the empty line. `*scanned` ends at the start of the last line seen, and `*size` after the empty one. */
static enum head_result scan(struct slice input, bool bare_lf, size_t *scanned, size_t *size, struct refusal *refusal)
{
    size_t limit = MIN(input.length, HEAD_MAX_SIZE);
    for (const char *end; (end = memchr(input.data + *scanned, '\n', limit - *scanned));) {
        struct slice line = {input.data + *scanned, (size_t)(end - input.data) - *scanned};
        if (line.length && end[-1] == '\r') {
            line.length--;
        } else if (!bare_lf) {
            MALFORMED(refusal, "a line ends in a bare LF");
            return HEAD_REFUSED;
        }
        if (!check_line(line, *scanned == 0, refusal))
            return HEAD_REFUSED;
        *size = (size_t)(end - input.data) + 1;
        if (!line.length)
            return HEAD_COMPLETE;
        *scanned = *size;
    }
    if (input.length < HEAD_MAX_SIZE)
        return HEAD_INCOMPLETE;
    refusal_set(refusal, REFUSAL_HEADERS_TOO_LARGE, "the headers are larger than %zu KiB", HEAD_MAX_SIZE / 1024);
    return HEAD_REFUSED;
}

static int on_name(llhttp_t *parser, const char *at, size_t length)
{
    struct head *head = parser->data;
    if (head->field_count == HEAD_MAX_FIELDS)
        return HPE_USER;
    struct slice name = {at, length};
    head->fields[head->field_count++] = (struct field){name, SLICE(""), field_kind_of(name)};
    return HPE_OK;
}

static int on_value(llhttp_t *parser, const char *at, size_t length)
{
    struct head *head = parser->data;
    head->fields[head->field_count - 1].value = syntax_trim((struct slice){at, length});
    return HPE_OK;
}

static int on_end(UNUSED llhttp_t *parser)
{
    return HPE_PAUSED;
}

static bool parse(struct slice text, llhttp_type_t type, llhttp_t *parser, struct head *head, struct refusal *refusal)
{
    static const llhttp_settings_t settings = {
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_end,
    };
    memset(head, 0, offsetof(struct head, fields));
    llhttp_init(parser, type, &settings);
    parser->data = head;
    llhttp_errno_t outcome = llhttp_execute(parser, text.data, text.length);
    if (outcome == HPE_USER)
        return refusal_set(refusal, REFUSAL_HEADERS_TOO_LARGE, "there are more than %d headers", HEAD_MAX_FIELDS);
    struct slice first_line = text;
    if (outcome == HPE_INVALID_METHOD && syntax_is_token(syntax_take(&first_line, ' ')))
        return refusal_set(refusal, REFUSAL_NOT_IMPLEMENTED, "the method is unknown");
    if (outcome != HPE_PAUSED)
        return MALFORMED(refusal, "not HTTP/1.1: %s", outcome ? llhttp_get_error_reason(parser) : "no first line");
    head->old = parser->http_minor == 0;
    head->content_length = parser->content_length;
    return true;
}

static bool is_version(struct slice text)
{
    return slice_equal(text, SLICE("HTTP/1.1")) || slice_equal(text, SLICE("HTTP/1.0"));
}

static bool read_framing(struct head *head, const struct field *field, struct refusal *refusal)
{
    if (head->framing != FRAMING_NONE)
        return MALFORMED(refusal, "the body's length is given twice");
    if (field->kind == FIELD_CONTENT_LENGTH) {
        head->framing = FRAMING_LENGTH;
        return (field->value.length && head->content_length <= INT64_MAX) ||
               MALFORMED(refusal, "Content-Length is empty or too large");
    }
    head->framing = FRAMING_CHUNKED;
    if (head->old)
        return MALFORMED(refusal, "HTTP/1.0 has no Transfer-Encoding");
    return syntax_same(field->value, SLICE("chunked")) || MALFORMED(refusal, "Transfer-Encoding can only be chunked");
}

struct connection_options {
    struct slice names[MAX_CONNECTION_OPTIONS];
    size_t count;
    bool close, keep_alive, upgrade;
};

static bool read_options(struct connection_options *options, struct slice list, struct refusal *refusal)
{
    while (list.length) {
        struct slice option = syntax_trim(syntax_take(&list, ','));
        if (syntax_same(option, SLICE("keep-alive")))
            options->keep_alive = true;
        else if (syntax_same(option, SLICE("close")))
            options->close = true;
        else if (syntax_same(option, SLICE("upgrade")))
            options->upgrade = true;
        else if (options->count == MAX_CONNECTION_OPTIONS)
            return MALFORMED(refusal, "Connection lists more than %d headers", MAX_CONNECTION_OPTIONS);
        else
            options->names[options->count++] = option;
    }
    return true;
}

static void mark_hop_fields(struct head *head, const struct connection_options *options)
{
    for (size_t option = 0; option < options->count; option++) {
        for (struct field *field = head->fields; field < head->fields + head->field_count; field++) {
            if (field->kind != FIELD_HOST && syntax_same(field->name, options->names[option]))
                field->kind = FIELD_HOP;
        }
    }
}

static bool read_fields(struct head *head, struct refusal *refusal)
{
    struct connection_options options;
    options.count = 0;
    options.close = options.keep_alive = options.upgrade = false;
    for (const struct field *field = head->fields; field < head->fields + head->field_count; field++) {
        switch (field->kind) {
        case FIELD_CONTENT_LENGTH:
        case FIELD_TRANSFER_ENCODING:
            if (!read_framing(head, field, refusal))
                return false;
            break;
        case FIELD_CONNECTION:
            if (!read_options(&options, field->value, refusal))
                return false;
            break;
        case FIELD_UPGRADE:
            head->websocket |= syntax_lists(field->value, SLICE("websocket"));
            break;
        case FIELD_EXPECT:
            head->expects_continue |= !head->old && syntax_same(field->value, SLICE("100-continue"));
            break;
        case FIELD_TE:
            head->takes_trailers |= !head->old && syntax_lists(field->value, SLICE("trailers"));
            break;
        case FIELD_CONTENT_TYPE:
            head->event_stream = syntax_begins(field->value, SLICE("text/event-stream"));
            break;
        default:
            break;
        }
    }
    head->keep_alive = !options.close && (!head->old || options.keep_alive);
    head->websocket &= options.upgrade && !head->old;
    mark_hop_fields(head, &options);
    return true;
}

static bool is_host(struct slice host)
{
    static const bool allowed[256] = {
        ['0' ... ':'] = true, ['A' ... '['] = true, ['a' ... 'z'] = true, [']'] = true,
        ['-'] = true,         ['.'] = true,         ['_'] = true,         ['~'] = true,
    };
    for (size_t i = 0; i < host.length; i++) {
        if (!allowed[(unsigned char)host.data[i]])
            return false;
    }
    return true;
}

static bool read_host(struct head *head, struct refusal *refusal)
{
    size_t count = 0;
    head->host = SLICE("");
    for (const struct field *field = head->fields; field < head->fields + head->field_count; field++) {
        if (field->kind == FIELD_HOST) {
            head->host = field->value;
            count++;
        }
    }
    if (count > 1 || (!head->host.length && !head->old))
        return MALFORMED(refusal, "a request needs exactly one Host");
    return is_host(head->host) || MALFORMED(refusal, "Host is not a name or an address");
}

static bool read_target(struct head *head, struct slice target, struct refusal *refusal)
{
    for (size_t i = 0; i < target.length; i++) {
        if ((unsigned char)target.data[i] <= ' ' || (unsigned char)target.data[i] >= 0x7f || target.data[i] == '#')
            return MALFORMED(refusal, "the target holds a character that must be percent-encoded");
    }
    struct slice rest = target;
    head->path = syntax_take(&rest, '?');
    head->query = slice_after(target, head->path.length);
    if (syntax_begins(target, SLICE("/")))
        return true;
    if (!syntax_begins(target, SLICE("http://")) && !syntax_begins(target, SLICE("https://")))
        return MALFORMED(refusal, "the target is neither a path nor an http URL");
    syntax_take(&head->path, '/');
    rest = head->path = slice_after(head->path, 1);
    head->host = syntax_take(&rest, '/');
    head->path = slice_after(head->path, head->host.length);
    return (head->host.length && is_host(head->host)) || MALFORMED(refusal, "the target's host is not valid");
}

static bool read_request(struct slice text, struct head *head, struct refusal *refusal)
{
    llhttp_t parser;
    if (!parse(text, HTTP_REQUEST, &parser, head, refusal))
        return false;
    head->size = text.length;
    struct slice line = syntax_take(&text, '\r');
    head->method = syntax_take(&line, ' ');
    struct slice target = syntax_take(&line, ' ');
    if (!is_version(line))
        return MALFORMED(refusal, "the first line is not METHOD TARGET HTTP/1.1");
    if (parser.method == HTTP_CONNECT)
        return refusal_set(refusal, REFUSAL_NOT_IMPLEMENTED, "only WebSockets are tunnelled");
    if (!read_fields(head, refusal) || !read_host(head, refusal) || !read_target(head, target, refusal))
        return false;
    bool has_body = head->framing == FRAMING_CHUNKED || head->content_length;
    head->websocket &= parser.method == HTTP_GET && !has_body;
    head->expects_continue &= has_body;
    head->idempotent = parser.method == HTTP_GET || parser.method == HTTP_HEAD || parser.method == HTTP_PUT ||
                       parser.method == HTTP_DELETE || parser.method == HTTP_OPTIONS || parser.method == HTTP_TRACE;
    return true;
}

enum head_result head_parse_request(struct slice input, size_t *scanned, struct head *head, struct refusal *refusal)
{
    /* A TLS handshake may never hold a line's end. */
    if (input.length && !syntax_is_token((struct slice){input.data, 1})) {
        MALFORMED(refusal, "not HTTP/1.1: the request does not begin with a method");
        return HEAD_REFUSED;
    }
    size_t size = 0;
    enum head_result result = scan(input, false, scanned, &size, refusal);
    if (result != HEAD_COMPLETE)
        return result;
    return read_request((struct slice){input.data, size}, head, refusal) ? HEAD_COMPLETE : HEAD_REFUSED;
}

static struct slice with_crlf(struct slice text, struct buffer *spare)
{
    bool bare = false;
    for (struct slice rest = text; rest.length && !bare;) {
        struct slice line = syntax_take(&rest, '\n');
        bare = !line.length || line.data[line.length - 1] != '\r';
    }
    if (!bare)
        return text;
    spare->length = 0;
    while (text.length) {
        struct slice line = syntax_take(&text, '\n');
        syntax_append(spare, syntax_take(&line, '\r'));
        syntax_append(spare, SLICE("\r\n"));
    }
    return buffer_slice(spare);
}

static bool read_response(struct slice text, struct head *head, struct refusal *refusal)
{
    llhttp_t parser;
    if (!parse(text, HTTP_RESPONSE, &parser, head, refusal))
        return false;
    struct slice line = syntax_take(&text, '\r');
    head->status = parser.status_code;
    if (!is_version(syntax_take(&line, ' ')) || syntax_take(&line, ' ').length != 3 || head->status < 100 ||
        !syntax_is_text(line))
        return MALFORMED(refusal, "the first line is not HTTP/1.1 STATUS REASON");
    head->phrase = line;
    if (!read_fields(head, refusal))
        return false;
    if (head->framing == FRAMING_NONE)
        head->framing = FRAMING_UNTIL_CLOSE;
    return true;
}

enum head_result head_parse_response(struct slice input, size_t *scanned, struct buffer *spare, struct head *head,
                                     struct refusal *refusal)
{
    size_t size = 0;
    enum head_result result = scan(input, true, scanned, &size, refusal);
    if (result != HEAD_COMPLETE)
        return result;
    if (!read_response(with_crlf((struct slice){input.data, size}, spare), head, refusal))
        return HEAD_REFUSED;
    head->size = size;
    return HEAD_COMPLETE;
}
