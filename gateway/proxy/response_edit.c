#include "gateway/proxy/response_edit.h"

#include "base/text.h"
#include "base/url.h"
#include "gateway/auth/credential.h"
#include "gateway/auth/origin.h"
#include "gateway/proxy/cors.h"
#include "gateway/proxy/page.h"

struct response_edit {
    bool cors, browser;
    bool path_looks_like_host; /* the instance got a path that begins with two slashes */
    struct slice allowed_origin, authority;
    struct slice prefix; /* escaped; empty if nothing was stripped */
    char text[];
};

static bool is_slash(char letter)
{
    return letter == '/' || letter == '\\';
}

struct response_edit *response_edit_new(const struct pool_web *web, const struct http_head *request,
                                        const struct route_match *match)
{
    bool browser = web->browser && match;
    if (!browser && !web->cors_origins)
        return NULL;
    AUTO_BUFFER struct buffer prefix = {0};
    if (browser)
        page_append_path(&prefix, match->prefix);
    struct slice origin = web->cors_origins ? cors_allowed_origin(web, request) : SLICE("");
    struct response_edit *edit =
        memory_zeroed(sizeof *edit + origin.length + request->authority.length + prefix.length);
    edit->cors = web->cors_origins != NULL;
    edit->browser = browser;
    edit->path_looks_like_host = browser && match->path.length > 1 && is_slash(match->path.data[1]);
    edit->allowed_origin = origin;
    edit->authority = request->authority;
    edit->prefix = buffer_slice(&prefix);
    char *cursor = edit->text;
    struct slice *texts[] = {&edit->allowed_origin, &edit->authority, &edit->prefix};
    for (size_t i = 0; i < ARRAY_LENGTH(texts); i++) {
        texts[i]->data = texts[i]->length ? memcpy(cursor, texts[i]->data, texts[i]->length) : cursor;
        cursor += texts[i]->length;
    }
    return edit;
}

/* Takes `/SEGMENT` off a path that begins with a slash. */
static bool take_decoded_segment(struct slice *path, struct buffer *decoded)
{
    if (!path->length || path->data[0] != '/')
        return false;
    struct slice segment = {path->data + 1, url_span_until(slice_after(*path, 1), "/?#")};
    *path = slice_after(*path, segment.length + 1);
    return percent_decode(decoded, segment);
}

/* What follows the prefix, however the app has spelt that. The whole path if it lacks the prefix. */
static struct slice without_prefix(struct slice path, struct slice prefix)
{
    struct slice rest = path;
    while (prefix.length) {
        AUTO_BUFFER struct buffer wanted = {0};
        AUTO_BUFFER struct buffer found = {0};
        if (!take_decoded_segment(&prefix, &wanted) || !take_decoded_segment(&rest, &found) ||
            !slice_equal(buffer_slice(&wanted), buffer_slice(&found)))
            return path;
    }
    return rest;
}

static void append_prefixed(struct buffer *out, const struct response_edit *edit, struct slice path)
{
    buffer_append_slice(out, edit->prefix);
    if (!path.length || path.data[0] != '/')
        buffer_append_slice(out, SLICE("/"));
    buffer_append_slice(out, without_prefix(path, edit->prefix));
}

/* Whether the address names a path from the root of the request's own host, and where that begins. */
static bool find_own_path(const struct response_edit *edit, struct slice address, size_t *path_at)
{
    bool rooted = address.length && address.data[0] == '/';
    *path_at = 0;
    /* An app that adds a slash to such a path does not mean the host that it looks like, which the request chose. */
    if (rooted && (address.length == 1 || address.data[1] != '/' || edit->path_looks_like_host))
        return true;
    AUTO_FREE char *absolute = text_format("%s%.*s", rooted ? "http:" : "", (int)address.length, address.data);
    struct url url;
    if (!url_parse(slice_of(absolute), &url) ||
        !origin_has_host(&(struct http_head){.authority = edit->authority}, slice_of(absolute)))
        return false;
    *path_at = address.length - url.rest.length;
    return true;
}

static void append_address(struct buffer *out, const struct response_edit *edit, struct slice address)
{
    size_t path_at;
    if (!find_own_path(edit, address, &path_at)) {
        buffer_append_slice(out, address);
        return;
    }
    buffer_append(out, address.data, path_at);
    append_prefixed(out, edit, slice_after(address, path_at));
}

/* `SECONDS; url=ADDRESS`, where `url=` may be missing and the address may be quoted. */
static void append_refresh(struct buffer *out, const struct response_edit *edit, struct slice value)
{
    struct slice address = slice_after(value, url_span_until(value, ";,"));
    address = slice_trim(slice_after(address, MIN(address.length, 1)));
    if (slice_begins_nocase(address, SLICE("url=")))
        address = slice_trim(slice_after(address, strlen("url=")));
    size_t start = (size_t)(address.data - value.data);
    if (address.length > 1 && (address.data[0] == '"' || address.data[0] == '\'')) {
        char quote[] = {address.data[0], '\0'};
        address = (struct slice){address.data + 1, url_span_until(slice_after(address, 1), quote)};
    }
    if (!find_own_path(edit, address, &(size_t){0})) {
        buffer_append_slice(out, value);
        return;
    }
    /* The quotes go, because the prefix may hold one. */
    buffer_append(out, value.data, start);
    append_address(out, edit, address);
}

/* A cookie without a Path gets the directory of the address that the browser asked for, which has the prefix. */
static void append_cookie(struct buffer *out, const struct response_edit *edit, struct slice cookie)
{
    bool ends_with_separator = cookie.data[cookie.length - 1] == ';';
    buffer_append_slice(out, slice_take(&cookie, ';'));
    while (cookie.length) {
        struct slice attribute = slice_take(&cookie, ';');
        struct slice value = attribute;
        bool is_path = slice_equal_nocase(slice_trim(slice_take(&value, '=')), SLICE("Path"));
        value = slice_trim(value);
        if (is_path && value.length && value.data[0] == '/') {
            buffer_append_slice(out, SLICE("; Path="));
            append_prefixed(out, edit, value);
        } else {
            buffer_append_slice(out, SLICE(";"));
            buffer_append_slice(out, attribute);
        }
    }
    if (ends_with_separator)
        buffer_append_slice(out, SLICE(";"));
}

static bool is_named(const struct http_field *field, const char *name)
{
    return slice_equal_nocase(field->name, slice_of(name));
}

/* Returns false, and appends nothing, for a field that holds no path. */
static bool append_with_prefix(struct buffer *out, const struct response_edit *edit, const struct http_field *field)
{
    if (is_named(field, "Location") || is_named(field, "Content-Location"))
        append_address(out, edit, field->value);
    else if (is_named(field, "Refresh"))
        append_refresh(out, edit, field->value);
    /* A browser drops a __Host- cookie with any Path but the root. */
    else if (is_named(field, "Set-Cookie") && !slice_begins_nocase(field->value, SLICE("__Host-")))
        append_cookie(out, edit, field->value);
    else
        return false;
    return true;
}

static bool is_dropped(const struct response_edit *edit, const struct http_field *field)
{
    return (edit->cors && cors_is_grant(field)) ||
           (edit->browser && is_named(field, "Set-Cookie") && credential_is_cookie(field->value));
}

struct http_head *response_edit_apply(const struct response_edit *edit, const struct http_head *response)
{
    AUTO_FREE struct http_field *fields = memory_new_array(struct http_field, response->field_count + CORS_FIELDS);
    AUTO_BUFFER struct buffer text = {0};
    struct http_head head = *response;
    head.fields = fields;
    head.field_count = 0;
    http_for_each_field(field, response) {
        if (is_dropped(edit, field))
            continue;
        struct http_field *kept = &fields[head.field_count++];
        size_t start = text.length;
        *kept = *field;
        if (edit->prefix.length && field->value.length && append_with_prefix(&text, edit, field))
            kept->value = (struct slice){NULL, text.length - start};
    }
    /* Only now does the text stay where it is. */
    const char *next = buffer_slice(&text).data;
    for (struct http_field *field = fields; field < fields + head.field_count; field++) {
        if (field->value.data)
            continue;
        field->value.data = next;
        next += field->value.length;
    }
    if (edit->cors)
        cors_add_fields(&head, edit->allowed_origin);
    return http_head_copy(&head, 0);
}
