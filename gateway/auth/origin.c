#include "gateway/auth/origin.h"

#include "base/url.h"

bool origin_is_secure(const struct http_head *request)
{
    bool secure = false;
    http_for_each_field(field, request) {
        if (field->kind == HTTP_FIELD_FORWARDED_PROTO)
            secure =
                slice_begins_nocase(field->value, SLICE("https")) || slice_begins_nocase(field->value, SLICE("wss"));
    }
    return secure;
}

bool origin_has_host(const struct http_head *request, struct slice url)
{
    struct url other;
    struct url own;
    if (!url_parse(url, &other) || !url_parse_authority(request->authority, &own))
        return false;
    own.secure = other.secure;
    return url_same_origin(&own, &other);
}

/* An https page counts as its own even if the proxy in front has not said that it ended TLS. The reverse is unsafe. */
static bool is_own(const struct http_head *request, struct slice url)
{
    return origin_has_host(request, url) && (slice_begins_nocase(url, SLICE("https:")) || !origin_is_secure(request));
}

bool origin_is_listed(const struct pool_web *web, struct slice url)
{
    struct url wanted;
    if (!web->cors_origins || !url_parse(url, &wanted))
        return false;
    for (char *const *origin = web->cors_origins; *origin; origin++) {
        struct url listed;
        if (url_parse(slice_of(*origin), &listed) && url_same_origin(&listed, &wanted))
            return true;
    }
    return false;
}

static bool only_reads(const struct http_head *request)
{
    return !request->websocket &&
           (slice_equal(request->method, SLICE("GET")) || slice_equal(request->method, SLICE("HEAD")));
}

static bool has_zero_weight(struct slice parameters)
{
    while (parameters.length) {
        struct slice parameter = slice_trim(slice_take(&parameters, ';'));
        if (slice_begins_nocase(parameter, SLICE("q=0")))
            return url_span_until(parameter, "123456789") == parameter.length;
    }
    return false;
}

static bool names_html(struct slice types)
{
    while (types.length) {
        struct slice parameters = slice_take(&types, ',');
        if (slice_equal_nocase(slice_trim(slice_take(&parameters, ';')), SLICE("text/html")))
            return !has_zero_weight(parameters);
    }
    return false;
}

bool origin_is_page_load(const struct http_head *request)
{
    if (!only_reads(request))
        return false;
    http_for_each_field(field, request) {
        if (slice_equal_nocase(field->name, SLICE("Accept")) && names_html(field->value))
            return true;
    }
    return false;
}

/* Browsers send the Sec-Fetch headers only over https and to localhost. */
static bool fetch_metadata_allows(const struct http_head *request, const struct pool_web *web, struct slice site)
{
    if (slice_equal(site, SLICE("same-origin")) || slice_equal(site, SLICE("none")))
        return true;
    if (!only_reads(request))
        return false;
    struct slice destination = http_head_find(request, SLICE("Sec-Fetch-Dest"));
    bool opens_tab = slice_equal(http_head_find(request, SLICE("Sec-Fetch-Mode")), SLICE("navigate")) &&
                     (!destination.data || slice_equal(destination, SLICE("document")));
    return opens_tab || origin_is_listed(web, http_head_find(request, SLICE("Referer")));
}

bool origin_may_use_cookie(const struct http_head *request, const struct pool_web *web)
{
    struct slice origin = http_head_find(request, SLICE("Origin"));
    struct slice site = http_head_find(request, SLICE("Sec-Fetch-Site"));
    /* A sandboxed frame sends null, but so does a page's own form under `Referrer-Policy: no-referrer`. */
    if (slice_equal(origin, SLICE("null")))
        return slice_equal(site, SLICE("same-origin"));
    if (origin.data)
        return is_own(request, origin) || origin_is_listed(web, origin);
    if (site.data)
        return fetch_metadata_allows(request, web, site);
    struct slice referrer = http_head_find(request, SLICE("Referer"));
    return !referrer.length || origin_is_page_load(request) || is_own(request, referrer) ||
           origin_is_listed(web, referrer);
}
