#include "gateway/auth/credential.h"

#include "base/url.h"

#define TOKEN_PAIR SLICE(CREDENTIAL_NAME "=")
#define HOST_PAIR SLICE(CREDENTIAL_HOST_COOKIE "=")
#define BEARER SLICE("Bearer ")

static bool is_parameter(struct slice pair)
{
    return slice_begins(pair, TOKEN_PAIR);
}

bool credential_is_cookie(struct slice pair)
{
    return slice_begins(pair, TOKEN_PAIR) || slice_begins(pair, HOST_PAIR);
}

/* Takes pairs off the front, up to the first that begins with `lead` and has a value. */
static bool take_value(struct slice *pairs, char separator, struct slice lead, struct slice *value)
{
    while (pairs->length) {
        struct slice pair = slice_trim(slice_take(pairs, separator));
        if (slice_begins(pair, lead) && pair.length > lead.length) {
            *value = slice_after(pair, lead.length);
            return true;
        }
    }
    return false;
}

bool credential_is_bearer(const struct http_field *field)
{
    return field->kind == HTTP_FIELD_AUTHORIZATION && slice_begins_nocase(field->value, BEARER);
}

static struct slice parameters_of(struct slice query)
{
    return query.length ? slice_after(query, 1) : SLICE("");
}

/* A browser sends one cookie for each path and domain that matches, and HTTP/2 may split them over several fields. */
static size_t add_cookies(const struct http_head *request, enum credential_place place, struct credential *found,
                          size_t count)
{
    struct slice lead = place == CREDENTIAL_IN_HOST_COOKIE ? HOST_PAIR : TOKEN_PAIR;
    http_for_each_field(field, request) {
        struct slice pairs = field->value;
        struct slice token;
        while (field->kind == HTTP_FIELD_COOKIE && count < CREDENTIAL_LIMIT && take_value(&pairs, ';', lead, &token))
            found[count++] = (struct credential){place, token, field};
    }
    return count;
}

size_t credentials_find(const struct http_head *request, struct credential found[CREDENTIAL_LIMIT])
{
    size_t count = 0;
    http_for_each_field(field, request) {
        if (!count && credential_is_bearer(field))
            found[count++] =
                (struct credential){CREDENTIAL_IN_HEADER, slice_trim(slice_after(field->value, BEARER.length)), field};
    }
    struct slice token;
    struct slice parameters = parameters_of(request->query);
    if (take_value(&parameters, '&', TOKEN_PAIR, &token))
        found[count++] = (struct credential){CREDENTIAL_IN_QUERY, token};
    count = add_cookies(request, CREDENTIAL_IN_HOST_COOKIE, found, count);
    return add_cookies(request, CREDENTIAL_IN_COOKIE, found, count);
}

static bool has_pair(struct slice pairs, char separator, bool (*is_token)(struct slice pair))
{
    while (pairs.length) {
        if (is_token(slice_trim(slice_take(&pairs, separator))))
            return true;
    }
    return false;
}

bool credential_is_in_query(struct slice query)
{
    return has_pair(parameters_of(query), '&', is_parameter);
}

/* Appends `lead` and the other pairs, unless there are none, and returns what it has appended. */
static struct slice append_others(struct buffer *out, struct slice lead, struct slice pairs, struct slice separator,
                                  bool (*is_token)(struct slice pair))
{
    size_t start = out->length;
    while (pairs.length) {
        struct slice pair = slice_trim(slice_take(&pairs, separator.data[0]));
        if (!pair.length || is_token(pair))
            continue;
        buffer_append_slice(out, out->length > start ? separator : lead);
        buffer_append_slice(out, pair);
    }
    return slice_after(buffer_slice(out), start);
}

struct slice credential_strip_query(struct slice query, struct buffer *out)
{
    return credential_is_in_query(query)
               ? append_others(out, SLICE("?"), parameters_of(query), SLICE("&"), is_parameter)
               : query;
}

struct slice credential_strip_url(struct slice url, struct buffer *out)
{
    size_t query_at = url_span_until(url, "?");
    if (!credential_is_in_query(slice_after(url, query_at)))
        return url;
    size_t start = out->length;
    buffer_append(out, url.data, query_at);
    credential_strip_query(slice_after(url, query_at), out);
    return slice_after(buffer_slice(out), start);
}

struct slice credential_strip_cookie(struct slice cookie, struct buffer *out)
{
    return has_pair(cookie, ';', credential_is_cookie)
               ? append_others(out, SLICE(""), cookie, SLICE("; "), credential_is_cookie)
               : cookie;
}
