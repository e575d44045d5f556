#include "gateway/proxy/forward.h"

#include "api/agent.h"
#include "base/text.h"
#include "gateway/auth/credential.h"
#include "gateway/auth/origin.h"

#include <assert.h>

/* X-Forwarded-For, -Proto, -Host and -Prefix, Via, Berth-Subject, Berth-Key and Berth-Port. */
#define ADDED_FIELDS 8
#define VIA_NAME " berth"

static struct slice text_since(const struct buffer *text, size_t start)
{
    return slice_after(buffer_slice(text), start);
}

static void pass_field(struct http_head *out, const struct http_field *field, const struct request_origin *origin,
                       struct buffer *text)
{
    switch (field->kind) {
    case HTTP_FIELD_COOKIE: {
        struct slice others = credential_strip_cookie(field->value, text);
        if (others.length || !field->value.length)
            http_head_add(out, field->name, others);
        break;
    }
    case HTTP_FIELD_AUTHORIZATION:
        if (!origin->token_auth || !credential_is_bearer(field) || field == origin->app_bearer)
            http_head_add(out, field->name, field->value);
        break;
    case HTTP_FIELD_OTHER:
        /* A page that has a token in its address passes that on to all that it loads. */
        http_head_add(out, field->name,
                      slice_equal_nocase(field->name, SLICE("Referer")) ? credential_strip_url(field->value, text)
                                                                        : field->value);
        break;
    case HTTP_FIELD_CONTENT_TYPE:
    case HTTP_FIELD_DATE:
        http_head_add(out, field->name, field->value);
        break;
    default:
        break;
    }
}

static void add_forwarded(struct http_head *out, const struct http_head *request, const struct route_match *match,
                          const char *client_ip, struct buffer *text)
{
    size_t start = text->length;
    http_for_each_field(field, request) {
        if (field->kind == HTTP_FIELD_FORWARDED_FOR && field->value.length) {
            buffer_append_slice(text, field->value);
            buffer_append_slice(text, SLICE(", "));
        }
    }
    buffer_append_text(text, client_ip);
    http_head_add(out, SLICE("X-Forwarded-For"), text_since(text, start));
    http_head_add(out, SLICE("X-Forwarded-Proto"), origin_is_secure(request) ? SLICE("https") : SLICE("http"));
    if (request->authority.length)
        http_head_add(out, SLICE("X-Forwarded-Host"), request->authority);
    if (match->prefix.length)
        http_head_add(out, SLICE("X-Forwarded-Prefix"), match->prefix);
    start = text->length;
    buffer_append_slice(text, http_version_number(request->version));
    buffer_append_slice(text, SLICE(VIA_NAME));
    http_head_add(out, SLICE("Via"), text_since(text, start));
}

/* Escapes no more than it must, so that an address or a URL stays readable. */
static struct slice escape_subject(const char *subject, struct buffer *text)
{
    size_t start = text->length;
    while (*subject) {
        size_t plain = 0;
        while ((unsigned char)subject[plain] > ' ' && (unsigned char)subject[plain] < 0x7f && subject[plain] != '%')
            plain++;
        buffer_append(text, subject, plain);
        subject += plain;
        if (*subject)
            percent_encode(text, (struct slice){subject++, 1});
    }
    return text_since(text, start);
}

/* An upper bound on the text that is made for the forwarded head. */
static size_t room_for_text(const struct http_head *request, const struct route_match *match,
                            const struct request_origin *origin)
{
    size_t room = 2 * request->query.length + strlen(origin->client_ip) +
                  3 * (slice_of(origin->subject).length + strlen(match->key));
    room += http_version_number(request->version).length + strlen(VIA_NAME);
    http_for_each_field(field, request)
        room += 2 * field->value.length + strlen(", ");
    return room;
}

struct http_head *forward_request(const struct http_head *request, const struct route_match *match,
                                  const struct request_origin *origin, struct buffer *scratch)
{
    /* The fields point into it, so it must not move. */
    scratch->length = 0;
    const char *text = buffer_reserve(scratch, room_for_text(request, match, origin));

    struct http_field fields[HTTP_MAX_FIELDS + ADDED_FIELDS];
    struct http_head out = *request;
    out.fields = fields;
    out.field_count = 0;
    out.authority = request->authority.length ? request->authority : SLICE("berth");
    out.path = match->path;
    out.query = credential_strip_query(request->query, scratch);
    http_for_each_field(field, request)
        pass_field(&out, field, origin, scratch);
    add_forwarded(&out, request, match, origin->client_ip, scratch);
    if (origin->subject)
        http_head_add(&out, SLICE("Berth-Subject"), escape_subject(origin->subject, scratch));
    if (match->key[0]) {
        size_t start = scratch->length;
        percent_encode(scratch, slice_of(match->key));
        http_head_add(&out, SLICE("Berth-Key"), text_since(scratch, start));
    }
    char port[8];
    if (origin->port_by_agent)
        http_head_add(&out, SLICE(AGENT_FIELD_PORT),
                      slice_from_number(port, sizeof port, (uint64_t)origin->port_by_agent, 10));
    assert(scratch->data == text);
    return http_head_copy(&out, FORWARD_STAMP_FIELDS);
}

static void add_epoch(struct stamped_head *out, int64_t epoch)
{
    if (epoch)
        http_head_add(&out->head, SLICE("Berth-Epoch"),
                      slice_from_number(out->epoch, sizeof out->epoch, (uint64_t)epoch, 10));
}

void forward_stamp_request(struct stamped_head *out, const struct http_head *request, struct stamp stamp)
{
    out->head = *request;
    http_head_add(&out->head, SLICE("Berth-Instance-UID"), slice_of(stamp.pod->object.uid));
    if (stamp.credential)
        http_head_add(&out->head, SLICE(AGENT_FIELD_CREDENTIAL), slice_of(stamp.credential));
    add_epoch(out, stamp.epoch);
}

/* None of the response's own fields is kept. Its length travels beside them. */
static void describe_distrusted(struct http_head *out, const struct http_head *response)
{
    static const char *const types[] = {"application/json", "application/connect+json", "application/octet-stream"};
    struct slice given = http_head_find(response, SLICE("Content-Type"));
    size_t type = 0;
    while (type < ARRAY_LENGTH(types) - 1 && !slice_begins_nocase(given, slice_of(types[type])))
        type++;
    http_head_add(out, SLICE("Content-Type"), slice_of(types[type]));
    http_head_add(out, SLICE("X-Content-Type-Options"), SLICE("nosniff"));
    http_head_add(out, SLICE("Content-Security-Policy"), SLICE("sandbox"));
    http_head_add(out, SLICE("Cache-Control"), SLICE("no-store"));
}

static bool is_stamp(const struct http_field *field)
{
    return field->kind == HTTP_FIELD_BERTH && (slice_equal_nocase(field->name, SLICE("Berth-Instance")) ||
                                               slice_equal_nocase(field->name, SLICE("Berth-Epoch")));
}

void forward_response(struct stamped_head *out, struct http_field *fields, const struct http_head *response,
                      struct stamp stamp)
{
    out->head = *response;
    out->head.fields = fields;
    out->head.field_count = 0;
    http_for_each_field(field, response) {
        if (!is_stamp(field) && !stamp.distrusted)
            fields[out->head.field_count++] = *field;
    }
    if (http_is_interim(response))
        return;
    if (stamp.distrusted)
        describe_distrusted(&out->head, response);
    http_head_add(&out->head, SLICE("Berth-Instance"), slice_of(stamp.pod->object.name));
    add_epoch(out, stamp.epoch);
}
