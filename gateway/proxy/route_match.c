#include "gateway/proxy/route_match.h"

#include "api/agent.h"
#include "base/text.h"
#include "base/url.h"

bool route_parse_domain(const char *text, char **domain, struct error *error)
{
    struct slice name = slice_of(text);
    *domain = NULL;
    if (!name.length)
        return true;
    name = slice_after(name, name.data[0] == '.');
    name.length -= name.length && name.data[name.length - 1] == '.';
    *domain = text_from_slice(name);
    for (char *at = *domain; *at; at++)
        *at = ascii_lower(*at);
    struct slice labels = slice_of(*domain);
    do {
        if (!text_is_dns_label(slice_take(&labels, '.')))
            return error_set(error, "--domain takes a DNS name such as apps.example.com, not \"%s\"", text);
    } while (labels.length);
    return true;
}

static bool name_pool(struct route_match *match, struct slice namespace, struct slice name)
{
    if (!text_is_dns_label(namespace) || !text_is_dns_label(name))
        return false;
    char *at = mempcpy(match->pool_key, namespace.data, namespace.length);
    *at++ = '/';
    *(char *)mempcpy(at, name.data, name.length) = '\0';
    return true;
}

/* Whether the host is the domain or lies under it. `*labels` is what comes before, with its last dot. */
static bool under_domain(struct slice host, struct slice domain, struct slice *labels)
{
    host = slice_take(&host, ':');
    if (host.length && host.data[host.length - 1] == '.')
        host.length--;
    if (host.length <= domain.length)
        return false;
    *labels = (struct slice){host.data, host.length - domain.length};
    return labels->data[labels->length - 1] == '.' && slice_equal_nocase(slice_after(host, labels->length), domain);
}

static bool read_labels(struct route_match *match, struct slice labels)
{
    char lowered[3 * ROUTE_LABEL_SIZE];
    if (labels.length > sizeof lowered || memmem(labels.data, labels.length, "..", 2))
        return false;
    for (size_t i = 0; i < labels.length; i++)
        lowered[i] = ascii_lower(labels.data[i]);
    labels.data = lowered;
    struct slice first = slice_take(&labels, '.');
    struct slice second = slice_take(&labels, '.');
    if (!labels.length)
        return name_pool(match, second, first);
    struct slice third = slice_take(&labels, '.');
    if (labels.length || !text_is_dns_label(first))
        return false;
    *(char *)mempcpy(match->subdomain, first.data, first.length) = '\0';
    return name_pool(match, third, second);
}

/* Takes `/SEGMENT` off the path, which is left empty or beginning with a slash. */
static struct slice take_segment(struct slice *path)
{
    if (!path->length)
        return *path;
    struct slice rest = slice_after(*path, 1);
    struct slice segment = slice_take(&rest, '/');
    *path = slice_after(*path, segment.length + 1);
    return segment;
}

bool route_is_readiness(const struct http_head *request, const char *domain)
{
    struct slice labels;
    return slice_equal(request->path, SLICE("/readyz")) &&
           (slice_equal(request->method, SLICE("GET")) || slice_equal(request->method, SLICE("HEAD"))) &&
           !(domain && under_domain(request->authority, slice_of(domain), &labels));
}

bool route_match_pool(struct route_match *match, const struct http_head *request, const char *domain,
                      struct refusal *refusal)
{
    match->key[0] = match->subdomain[0] = '\0';
    match->passive = false;
    match->port = 0;
    match->prefix = SLICE("");
    match->path = request->path;
    struct slice labels;
    match->by_host = domain && under_domain(request->authority, slice_of(domain), &labels);
    if (match->by_host)
        return read_labels(match, labels) ||
               refusal_set(refusal, REFUSAL_NO_SUCH_POOL, "the host is not [KEY.]POOL.NAMESPACE.%s", domain);
    struct slice namespace = take_segment(&match->path);
    return name_pool(match, namespace, take_segment(&match->path)) ||
           refusal_set(refusal, REFUSAL_NO_SUCH_POOL, "the path does not begin with /NAMESPACE/POOL");
}

bool route_match_reaches(const struct route_match *match, const struct pool *pool)
{
    return pool->gateway.present && match->by_host == pool->gateway.route_by_host &&
           (!match->subdomain[0] || pool->gateway.key_from == KEY_FROM_SUBDOMAIN);
}

static bool set_key(struct route_match *match, struct slice key, struct refusal *refusal)
{
    struct error error;
    if (!key_valid(key, &error))
        return refusal_set(refusal, REFUSAL_BAD_KEY, "%s", error.message);
    *(char *)mempcpy(match->key, key.data, key.length) = '\0';
    return true;
}

static bool is_dot_segment(struct slice segment)
{
    int dots = 0;
    for (; segment.length; dots++) {
        if (segment.data[0] != '.' && !slice_begins_nocase(segment, SLICE("%2e")))
            return false;
        segment = slice_after(segment, segment.data[0] == '.' ? 1 : 3);
    }
    return dots == 1 || dots == 2;
}

static bool key_from_path(struct route_match *match, struct refusal *refusal)
{
    struct slice segment = take_segment(&match->path);
    if (!segment.length)
        return refusal_set(refusal, REFUSAL_BAD_KEY, "the path has no key: use /%s/KEY/", match->pool_key);
    if (is_dot_segment(segment))
        return refusal_set(refusal, REFUSAL_BAD_KEY, "a key in a path cannot be . or ..");
    if (!memchr(segment.data, '%', segment.length))
        return set_key(match, segment, refusal);
    AUTO_BUFFER struct buffer decoded = {0};
    if (!percent_decode(&decoded, segment))
        return refusal_set(refusal, REFUSAL_BAD_KEY, "the key holds a bad percent escape");
    return set_key(match, buffer_slice(&decoded), refusal);
}

static bool key_from_header(struct route_match *match, const struct http_head *request, const char *name,
                            struct refusal *refusal)
{
    const struct http_field *found = NULL;
    struct slice wanted = slice_of(name);
    http_for_each_field(field, request) {
        if (!http_names_alike(field->name, wanted))
            continue;
        if (found)
            return refusal_set(refusal, REFUSAL_BAD_KEY, "the header %s is given twice", name);
        found = field;
    }
    if (!found || found->kind == HTTP_FIELD_HOP)
        return refusal_set(refusal, REFUSAL_BAD_KEY, "the header %s must give the key", name);
    return set_key(match, found->value, refusal);
}

static bool is_handlers_port(const struct pool *pool, int port)
{
    const struct handler *of_keys[] = {&pool->keys.construct, &pool->keys.close, &pool->keys.idle_check};
    for (size_t i = 0; i < ARRAY_LENGTH(of_keys) + pool->tasks.handler_count; i++) {
        const struct handler *handler =
            i < ARRAY_LENGTH(of_keys) ? of_keys[i] : &pool->tasks.handlers[i - ARRAY_LENGTH(of_keys)];
        if (handler->kind == HANDLER_HTTP && handler->port == port)
            return true;
    }
    return false;
}

/* In a pool with ports, any port number in front is one. So no change of the ranges gives a host to another key. */
static bool key_from_subdomain(struct route_match *match, const struct pool *pool, struct refusal *refusal)
{
    struct slice label = slice_of(match->subdomain);
    if (!label.length)
        return refusal_set(refusal, REFUSAL_BAD_KEY, "the host has no key: use KEY.POOL.NAMESPACE.DOMAIN");
    struct slice key = label;
    int port = pool->gateway.web.port_count ? url_parse_port(slice_take(&key, '-')) : 0;
    if (!port || !key.length)
        return pool->port || !pool->sandbox.present
                   ? set_key(match, label, refusal)
                   : refusal_set(refusal, REFUSAL_BAD_KEY, "the host has no port: use PORT-KEY.POOL.NAMESPACE.DOMAIN");
    if (!text_is_dns_label(key))
        return refusal_set(refusal, REFUSAL_BAD_KEY, "the key after the port is not a DNS label");
    if (port != pool->port &&
        (!pool_web_lists_port(&pool->gateway.web, port) || is_handlers_port(pool, port) || port == AGENT_PORT))
        return refusal_set(refusal, REFUSAL_FORBIDDEN, "the pool does not serve the port %d", port);
    match->port = port == pool->port && !pool->sandbox.present ? 0 : port;
    return set_key(match, key, refusal);
}

static bool read_key(struct route_match *match, const struct http_head *request, const struct pool *pool,
                     struct refusal *refusal)
{
    switch (pool->gateway.key_from) {
    case KEY_FROM_PATH:
        return key_from_path(match, refusal);
    case KEY_FROM_HEADER:
        return key_from_header(match, request, pool->gateway.key_header, refusal);
    case KEY_FROM_SUBDOMAIN:
        return key_from_subdomain(match, pool, refusal);
    default:
        return true;
    }
}

/* By whole segments, as an Ingress matches a prefix. */
static bool lies_under(struct slice path, struct slice prefix)
{
    while (prefix.length && prefix.data[prefix.length - 1] == '/')
        prefix.length--;
    return path.length >= prefix.length && slice_equal((struct slice){path.data, prefix.length}, prefix) &&
           (path.length == prefix.length || path.data[prefix.length] == '/');
}

/* The length of what some server takes for the end of a segment, at the front of the path; else 0. */
static size_t separator_at(struct slice path)
{
    if (path.data[0] == '/' || path.data[0] == '\\' || path.data[0] == ';')
        return 1;
    bool escaped = slice_begins_nocase(path, SLICE("%2f")) || slice_begins_nocase(path, SLICE("%5c")) ||
                   slice_begins_nocase(path, SLICE("%3b"));
    return escaped ? 3 : 0;
}

/* Whether any server might resolve the path to another. */
static bool has_dot_segment(struct slice path)
{
    struct slice segment = {path.data, 0};
    while (path.length) {
        size_t separator = separator_at(path);
        if (separator && is_dot_segment(segment))
            return true;
        path = slice_after(path, MAX(separator, 1));
        segment = separator ? (struct slice){path.data, 0} : (struct slice){segment.data, segment.length + 1};
    }
    return is_dot_segment(segment);
}

bool route_match_key(struct route_match *match, const struct http_head *request, const struct pool *pool,
                     struct refusal *refusal)
{
    struct slice below_pool = match->path;
    if (!read_key(match, request, pool, refusal))
        return false;
    match->own_path = match->path;
    for (char *const *prefix = pool->gateway.passive_prefixes; prefix && *prefix; prefix++)
        match->passive |= lies_under(match->path, slice_of(*prefix));
    /* With a dot segment, real work could pass for passive, and get around every count. */
    match->passive = match->passive && !has_dot_segment(match->path);
    if (match->by_host)
        return true;
    if (!pool->gateway.strip_prefix || pool->gateway.keep_key) {
        /* The instance reads the key from this path too, and must not arrive at another. */
        if (has_dot_segment(pool->gateway.keep_key ? below_pool : match->path))
            return refusal_set(refusal, REFUSAL_BAD_REQUEST, "the path holds a . or .. segment");
        match->path = pool->gateway.strip_prefix ? below_pool : request->path;
    }
    match->prefix = (struct slice){request->path.data, request->path.length - match->path.length};
    return true;
}
