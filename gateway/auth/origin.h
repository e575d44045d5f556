/* Which origin a request is for, and which one's page has made it. Pure. */
#pragma once

#include "api/web.h"
#include "http/message.h"

/* Whether the client used TLS, as the proxy in front says. */
bool origin_is_secure(const struct http_head *request);
/* Whether an http or https URL is on the request's own host and port, by either scheme. */
bool origin_has_host(const struct http_head *request, struct slice url);
/* Whether `cors.origins` names the URL's origin. `*` names none. */
bool origin_is_listed(const struct pool_web *web, struct slice url);
/* A GET or HEAD that accepts text/html and is no upgrade. */
bool origin_is_page_load(const struct http_head *request);
/*
 * A browser adds cookies to requests that other pages make. Such a request may act as the user only if that page's
 * origin is listed, or if it merely opens a page in a tab, as a link does.
 */
bool origin_may_use_cookie(const struct http_head *request, const struct pool_web *web);
