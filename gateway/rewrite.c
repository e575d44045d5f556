#include "gateway/rewrite.h"

#include "base/text.h"
#include "gateway/credential.h"

#define CRLF SLICE("\r\n")
#define UPGRADE_FIELDS SLICE("Connection: Upgrade\r\nUpgrade: websocket\r\n")

static void append_framing(struct buffer *out, enum framing framing, uint64_t length)
{
    if (framing == FRAMING_CHUNKED) {
        syntax_append(out, SLICE("Transfer-Encoding: chunked\r\n"));
    } else if (framing == FRAMING_LENGTH) {
        syntax_append(out, SLICE("Content-Length: "));
        syntax_append_number(out, length, 10);
        syntax_append(out, CRLF);
    }
}

static void append_request_field(struct buffer *out, const struct field *field, const struct request_origin *origin)
{
    switch (field->kind) {
    case FIELD_COOKIE:
        credential_append_cookie(out, field);
        break;
    case FIELD_AUTHORIZATION:
        if (!origin->token_auth || !credential_is_bearer(field))
            syntax_append_field(out, field->name, field->value);
        break;
    case FIELD_OTHER:
    case FIELD_CONTENT_TYPE:
    case FIELD_DATE:
        syntax_append_field(out, field->name, field->value);
        break;
    default:
        break;
    }
}

static void append_forwarded(struct buffer *out, const struct head *request, const struct route *route,
                             const char *client_ip)
{
    bool secure = false;
    syntax_append(out, SLICE("X-Forwarded-For: "));
    for (const struct field *field = request->fields; field < request->fields + request->field_count; field++) {
        if (field->kind == FIELD_FORWARDED_FOR && field->value.length) {
            syntax_append(out, field->value);
            syntax_append(out, SLICE(", "));
        } else if (field->kind == FIELD_FORWARDED_PROTO) {
            secure = syntax_begins(field->value, SLICE("https")) || syntax_begins(field->value, SLICE("wss"));
        }
    }
    buffer_append_text(out, client_ip);
    syntax_append(out, secure ? SLICE("\r\nX-Forwarded-Proto: https\r\n") : SLICE("\r\nX-Forwarded-Proto: http\r\n"));
    if (request->host.length)
        syntax_append_field(out, SLICE("X-Forwarded-Host"), request->host);
    if (route->prefix.length)
        syntax_append_field(out, SLICE("X-Forwarded-Prefix"), route->prefix);
    syntax_append(out, request->old ? SLICE("Via: 1.0 berth\r\n") : SLICE("Via: 1.1 berth\r\n"));
}

/* Escapes no more than it must, so that an address or a URL stays readable. */
static void append_subject(struct buffer *out, const char *subject)
{
    syntax_append(out, SLICE("Berth-Subject: "));
    while (*subject) {
        size_t plain = 0;
        while ((unsigned char)subject[plain] > ' ' && (unsigned char)subject[plain] < 0x7f && subject[plain] != '%')
            plain++;
        buffer_append(out, subject, plain);
        subject += plain;
        if (*subject)
            percent_encode(out, (struct slice){subject++, 1});
    }
    syntax_append(out, CRLF);
}

void rewrite_request(struct buffer *out, const struct head *request, const struct route *route,
                     const struct request_origin *origin)
{
    syntax_append(out, request->method);
    syntax_append(out, SLICE(" "));
    syntax_append(out, route->path.length ? route->path : SLICE("/"));
    credential_append_query(out, request->query);
    syntax_append(out, SLICE(" HTTP/1.1\r\n"));
    syntax_append_field(out, SLICE("Host"), request->host.length ? request->host : SLICE("berth"));
    for (const struct field *field = request->fields; field < request->fields + request->field_count; field++)
        append_request_field(out, field, origin);
    append_framing(out, request->framing, request->content_length);
    if (request->expects_continue)
        syntax_append(out, SLICE("Expect: 100-continue\r\n"));
    if (request->websocket)
        syntax_append(out, UPGRADE_FIELDS);
    else if (request->takes_trailers)
        syntax_append(out, SLICE("Connection: TE\r\nTE: trailers\r\n"));
    append_forwarded(out, request, route, origin->client_ip);
    if (origin->subject)
        append_subject(out, origin->subject);
    if (route->key[0]) {
        syntax_append(out, SLICE("Berth-Key: "));
        percent_encode(out, slice_of(route->key));
        syntax_append(out, CRLF);
    }
}

static bool passes_to_client(const struct field *field)
{
    switch (field->kind) {
    case FIELD_HOP:
    case FIELD_CONNECTION:
    case FIELD_CONTENT_LENGTH:
    case FIELD_TE:
    case FIELD_TRANSFER_ENCODING:
    case FIELD_UPGRADE:
        return false;
    case FIELD_BERTH:
        return !syntax_same(field->name, SLICE("Berth-Instance")) && !syntax_same(field->name, SLICE("Berth-Epoch"));
    default:
        return true;
    }
}

struct recipient recipient_of(const struct head *request)
{
    return (struct recipient){request->old, slice_equal(request->method, SLICE("HEAD")), request->keep_alive};
}

const char *rewrite_connection_field(const struct recipient *recipient)
{
    return !recipient->keep_alive ? "Connection: close\r\n" : recipient->old ? "Connection: keep-alive\r\n" : "";
}

static struct body frame_response(struct buffer *out, const struct head *response, struct recipient *recipient)
{
    bool sized = response->framing == FRAMING_LENGTH;
    if (sized && response->status != 204)
        append_framing(out, FRAMING_LENGTH, response->content_length);
    if (recipient->head_only || response->status == 204 || response->status == 304)
        return body_begin(FRAMING_NONE, 0, false);
    if (!sized && recipient->old)
        recipient->keep_alive = false;
    else if (!sized)
        append_framing(out, FRAMING_CHUNKED, 0);
    return body_begin(response->framing, response->content_length, !recipient->old);
}

struct body rewrite_response(struct buffer *out, const struct head *response, struct recipient *recipient,
                             const char *date)
{
    syntax_append(out, SLICE("HTTP/1.1 "));
    syntax_append_number(out, (uint64_t)response->status, 10);
    syntax_append(out, SLICE(" "));
    syntax_append(out, response->phrase);
    syntax_append(out, CRLF);
    bool dated = false;
    for (const struct field *field = response->fields; field < response->fields + response->field_count; field++) {
        dated |= field->kind == FIELD_DATE;
        if (passes_to_client(field))
            syntax_append_field(out, field->name, field->value);
    }
    if (response->status == 101) {
        syntax_append(out, UPGRADE_FIELDS);
        recipient->keep_alive = false;
        return body_begin(FRAMING_UNTIL_CLOSE, 0, false);
    }
    if (response->status < 200)
        return body_begin(FRAMING_NONE, 0, false);
    if (!dated)
        buffer_append_text(out, date);
    struct body body = frame_response(out, response, recipient);
    buffer_append_text(out, rewrite_connection_field(recipient));
    return body;
}
