#include "gateway/proxy/page.h"

#include "base/text.h"
#include "base/url.h"
#include "gateway/auth/credential.h"
#include "gateway/auth/origin.h"

void page_append_path(struct buffer *out, struct slice path)
{
    while (path.length) {
        size_t plain = url_span_until(path, ";\\");
        size_t escaped = plain < path.length;
        buffer_append(out, path.data, plain);
        percent_encode(out, (struct slice){path.data + plain, escaped});
        path = slice_after(path, plain + escaped);
    }
}

bool page_lacks_slash(const struct route_match *match)
{
    return !match->by_host && !match->own_path.length;
}

/* Empty for a route by host. */
static struct slice route_prefix(const struct http_head *request, const struct route_match *match)
{
    return (struct slice){request->path.data, request->path.length - match->own_path.length};
}

static void append_clean_address(struct buffer *out, const struct http_head *request, const struct route_match *match)
{
    struct slice path = match->own_path.length ? match->own_path : SLICE("/");
    page_append_path(out, route_prefix(request, match));
    /* A browser takes //HOST and /\HOST for another host. After /. they are paths, and it drops the dot again. */
    if (match->by_host && path.length > 1 && (path.data[1] == '/' || path.data[1] == '\\'))
        buffer_append_slice(out, SLICE("/."));
    buffer_append_slice(out, path);
    AUTO_BUFFER struct buffer query = {0};
    buffer_append_slice(out, credential_strip_query(request->query, &query));
}

static struct http_head *redirect(struct slice location, struct slice cookie)
{
    struct http_field fields[3];
    struct http_head head = {.status = 302, .reason = SLICE("Found"), .fields = fields};
    http_head_add(&head, SLICE("Location"), location);
    http_head_add(&head, SLICE("Cache-Control"), SLICE("no-store"));
    if (cookie.length)
        http_head_add(&head, SLICE("Set-Cookie"), cookie);
    return http_head_copy(&head, 0);
}

static struct http_head *redirect_to_clean(const struct http_head *request, const struct route_match *match,
                                           struct slice cookie)
{
    AUTO_BUFFER struct buffer address = {0};
    append_clean_address(&address, request, match);
    return redirect(buffer_slice(&address), cookie);
}

struct http_head *page_redirect_to_clean(const struct http_head *request, const struct route_match *match)
{
    return redirect_to_clean(request, match, SLICE(""));
}

struct http_head *page_redirect_with_cookie(const struct http_head *request, const struct route_match *match,
                                            struct slice token, duration lifetime)
{
    bool secure = origin_is_secure(request);
    AUTO_BUFFER struct buffer cookie = {0};
    /* A __Host- cookie must have the path /, which by path would be every key's. */
    buffer_printf(&cookie, "%s=%.*s; Path=", secure && match->by_host ? CREDENTIAL_HOST_COOKIE : CREDENTIAL_NAME,
                  (int)token.length, token.data);
    page_append_path(&cookie, route_prefix(request, match));
    buffer_append_slice(&cookie, SLICE("/; Max-Age="));
    buffer_append_number(&cookie, (uint64_t)((lifetime + SECOND - 1) / SECOND), 10);
    /* With Strict, the browser would not send it after this redirect if a link on another site had led here. */
    buffer_printf(&cookie, "; HttpOnly; SameSite=Lax%s", secure ? "; Secure" : "");
    return redirect_to_clean(request, match, buffer_slice(&cookie));
}

struct http_head *page_redirect_to_login(const struct http_head *request, const struct route_match *match,
                                         const char *login_url)
{
    AUTO_BUFFER struct buffer address = {0};
    if (request->authority.length) {
        buffer_append_text(&address, origin_is_secure(request) ? "https://" : "http://");
        buffer_append_slice(&address, request->authority);
    }
    append_clean_address(&address, request, match);
    AUTO_BUFFER struct buffer location = {0};
    buffer_printf(&location, "%s%cnext=", login_url, strchr(login_url, '?') ? '&' : '?');
    percent_encode(&location, buffer_slice(&address));
    return redirect(buffer_slice(&location), SLICE(""));
}
