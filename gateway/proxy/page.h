/*
 * The gateway's redirects for page loads in a pool with `browser`. Pure. The caller frees each head.
 *
 * The clean address is the request's own, without its token and with a slash after the route's prefix. A redirect to it
 * is a path that no browser can take for another host.
 */
#pragma once

#include "base/time.h"
#include "gateway/proxy/route_match.h"

/* Browsers drop a cookie whose name and value are longer than 4,096 bytes together. */
#define PAGE_MAX_TOKEN_LENGTH 4000

/* Whether it asks for the route's prefix without the last slash, where relative links would lead out of the route. */
bool page_lacks_slash(const struct route_match *match);
struct http_head *page_redirect_to_clean(const struct http_head *request, const struct route_match *match);
/* The same, and it stores a verified token in a cookie that is sent to this route only. */
struct http_head *page_redirect_with_cookie(const struct http_head *request, const struct route_match *match,
                                            struct slice token, duration lifetime);
struct http_head *page_redirect_to_login(const struct http_head *request, const struct route_match *match,
                                         const char *login_url);
/* Appends a path with `;` and `\` escaped. The one would end a cookie's attribute, and browsers read the other as `/`.
 */
void page_append_path(struct buffer *out, struct slice path);
