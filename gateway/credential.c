#include "gateway/credential.h"

#define TOKEN_PAIR SLICE("berth_token=")
#define BEARER SLICE("Bearer ")

static bool is_token_pair(struct slice pair)
{
    return pair.length >= TOKEN_PAIR.length && memcmp(pair.data, TOKEN_PAIR.data, TOKEN_PAIR.length) == 0;
}

static bool find_pair(struct slice pairs, char separator, struct slice *token)
{
    while (pairs.length) {
        struct slice pair = syntax_trim(syntax_take(&pairs, separator));
        if (is_token_pair(pair)) {
            *token = slice_after(pair, TOKEN_PAIR.length);
            return true;
        }
    }
    return false;
}

bool credential_is_bearer(const struct field *field)
{
    return field->kind == FIELD_AUTHORIZATION && syntax_begins(field->value, BEARER);
}

struct slice credential_find(const struct head *request)
{
    const struct field *end = request->fields + request->field_count;
    for (const struct field *field = request->fields; field < end; field++) {
        if (credential_is_bearer(field))
            return syntax_trim(slice_after(field->value, BEARER.length));
    }
    struct slice token = SLICE("");
    if (request->query.length && find_pair(slice_after(request->query, 1), '&', &token))
        return token;
    for (const struct field *field = request->fields; field < end; field++) {
        if (field->kind == FIELD_COOKIE && find_pair(field->value, ';', &token))
            break;
    }
    return token;
}

/* Appends `lead` and the other pairs, and tells whether there were any. */
static bool append_others(struct buffer *out, struct slice lead, struct slice pairs, struct slice separator)
{
    bool any = false;
    while (pairs.length) {
        struct slice pair = syntax_trim(syntax_take(&pairs, separator.data[0]));
        if (!pair.length || is_token_pair(pair))
            continue;
        syntax_append(out, any ? separator : lead);
        syntax_append(out, pair);
        any = true;
    }
    return any;
}

void credential_append_query(struct buffer *out, struct slice query)
{
    struct slice token;
    if (query.length && find_pair(slice_after(query, 1), '&', &token))
        append_others(out, SLICE("?"), slice_after(query, 1), SLICE("&"));
    else
        syntax_append(out, query);
}

void credential_append_cookie(struct buffer *out, const struct field *cookie)
{
    struct slice token;
    if (!find_pair(cookie->value, ';', &token))
        syntax_append_field(out, cookie->name, cookie->value);
    else if (append_others(out, SLICE("Cookie: "), cookie->value, SLICE("; ")))
        syntax_append(out, SLICE("\r\n"));
}
