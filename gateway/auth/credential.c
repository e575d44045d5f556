#include "gateway/auth/credential.h"

#define TOKEN_PAIR SLICE("berth_token=")
#define BEARER SLICE("Bearer ")

static bool is_token_pair(struct slice pair)
{
    return pair.length >= TOKEN_PAIR.length && memcmp(pair.data, TOKEN_PAIR.data, TOKEN_PAIR.length) == 0;
}

static bool find_pair(struct slice pairs, char separator, struct slice *token)
{
    while (pairs.length) {
        struct slice pair = slice_trim(slice_take(&pairs, separator));
        if (is_token_pair(pair)) {
            *token = slice_after(pair, TOKEN_PAIR.length);
            return true;
        }
    }
    return false;
}

bool credential_is_bearer(const struct http_field *field)
{
    return field->kind == HTTP_FIELD_AUTHORIZATION && slice_begins_nocase(field->value, BEARER);
}

struct slice credential_find(const struct http_head *request)
{
    http_for_each_field(field, request) {
        if (credential_is_bearer(field))
            return slice_trim(slice_after(field->value, BEARER.length));
    }
    struct slice token = SLICE("");
    if (request->query.length && find_pair(slice_after(request->query, 1), '&', &token))
        return token;
    http_for_each_field(field, request) {
        if (field->kind == HTTP_FIELD_COOKIE && find_pair(field->value, ';', &token))
            break;
    }
    return token;
}

/* Appends `lead` and the other pairs, unless there are none, and returns what it has appended. */
static struct slice append_others(struct buffer *out, struct slice lead, struct slice pairs, struct slice separator)
{
    size_t start = out->length;
    while (pairs.length) {
        struct slice pair = slice_trim(slice_take(&pairs, separator.data[0]));
        if (!pair.length || is_token_pair(pair))
            continue;
        buffer_append_slice(out, out->length > start ? separator : lead);
        buffer_append_slice(out, pair);
    }
    return slice_after(buffer_slice(out), start);
}

struct slice credential_strip_query(struct slice query, struct buffer *out)
{
    struct slice token;
    if (!query.length || !find_pair(slice_after(query, 1), '&', &token))
        return query;
    return append_others(out, SLICE("?"), slice_after(query, 1), SLICE("&"));
}

struct slice credential_strip_cookie(struct slice cookie, struct buffer *out)
{
    struct slice token;
    return find_pair(cookie, ';', &token) ? append_others(out, SLICE(""), cookie, SLICE("; ")) : cookie;
}
