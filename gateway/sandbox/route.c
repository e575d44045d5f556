/* A table of the protocol's paths. */
#include "gateway/sandbox/route.h"

#include "base/form.h"
#include "base/text.h"

#include <stdio.h>

#define PATH_PREFIX "/_sandboxes/"
#define AGENT_HOST_PREFIX "49983-"

/* In a pattern, ":" stands for the sandbox's ID, and "*" for any one segment that is a token. */
static const struct {
    const char *method; /* NULL for any */
    const char *pattern;
    enum sandbox_operation operation;
    const char *lacking;
} calls[] = {
    {"POST", "/process.Process/*", SANDBOX_RPC},
    {"POST", "/filesystem.Filesystem/*", SANDBOX_RPC},
    {"GET", "/files", SANDBOX_FILES},
    {"POST", "/files", SANDBOX_FILES},
    {"GET", "/health", SANDBOX_HEALTH},
    {"POST", "/v2/sandboxes", SANDBOX_CREATE},
    {"POST", "/sandboxes", SANDBOX_CREATE},
    {"GET", "/v2/sandboxes", SANDBOX_LIST},
    {NULL, "/sandboxes/metrics", .lacking = "metrics of sandboxes"},
    {"GET", "/sandboxes/:", SANDBOX_INFO},
    {"DELETE", "/sandboxes/:", SANDBOX_KILL},
    {"POST", "/v2/sandboxes/:/connect", SANDBOX_CONNECT},
    {"POST", "/sandboxes/:/connect", SANDBOX_CONNECT},
    {"POST", "/sandboxes/:/timeout", SANDBOX_SET_TIMEOUT},
    {"POST", "/sandboxes/:/pause", SANDBOX_PAUSE},
    {NULL, "/sandboxes/:/fork", .lacking = "forks"},
    {NULL, "/sandboxes/:/snapshots", .lacking = "snapshots"},
    {NULL, "/sandboxes/:/metrics", .lacking = "metrics of sandboxes"},
    {NULL, "/sandboxes/:/network", .lacking = "network rules for one sandbox: use a NetworkPolicy"},
};

/* By a word anywhere in a path that the table does not have. */
static const struct {
    const char *word, *lacking;
} topics[] = {
    {"/templates", "template builds: a template is a Pool"},
    {"/snapshots", "snapshots"},
    {"/volume", "volumes apart from sandboxes: see spec.keys.volume"},
    {"/secrets", "store of secrets: pass variables, or mount a Secret in the template"},
};

static void set_label(char label[ROUTE_LABEL_SIZE], struct slice text)
{
    snprintf(label, ROUTE_LABEL_SIZE, "%.*s", text_is_dns_label(text) ? (int)text.length : 0,
             text.length ? text.data : "");
}

static bool fits(struct slice path, const char *text, struct slice *id)
{
    struct slice pattern = slice_of(text);
    if (path.length && path.data[path.length - 1] == '/')
        return false;
    while (pattern.length) {
        struct slice wanted = slice_take(&pattern, '/');
        struct slice segment = slice_take(&path, '/');
        if (slice_equal(wanted, SLICE(":")) && segment.length)
            *id = segment;
        else if (slice_equal(wanted, SLICE("*"))
                     ? !http_is_token(segment) || memchr(segment.data, '%', segment.length) || segment.data[0] == '.'
                     : !slice_equal(wanted, segment))
            return false;
    }
    return !path.length;
}

static void name_call(struct sandbox_route *route, const struct http_head *request)
{
    struct slice path = slice_after(request->path, route->path_at);
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++) {
        struct slice id = {0};
        if ((calls[i].method && !slice_equal(request->method, slice_of(calls[i].method))) ||
            !fits(path, calls[i].pattern, &id) || (*route->pool && calls[i].operation < SANDBOX_HEALTH))
            continue;
        route->operation = calls[i].operation;
        route->lacking = calls[i].lacking;
        if (!*route->pool)
            set_label(route->id, sandbox_route_is_data(route) ? http_head_find(request, SLICE("E2b-Sandbox-Id")) : id);
        return;
    }
    route->lacking = "such call";
    for (size_t i = 0; i < ARRAY_LENGTH(topics); i++) {
        if (path.length && memmem(path.data, path.length, topics[i].word, strlen(topics[i].word)))
            route->lacking = topics[i].lacking;
    }
}

static bool goes_on_after(struct slice text, struct slice prefix)
{
    return text.length > prefix.length && slice_begins(text, prefix);
}

bool sandbox_route_match(struct sandbox_route *route, const struct http_head *request, const char *domain)
{
    bool is_signed = slice_equal(request->path, SLICE("/files")) && form_find(request->query, "signature").length;
    if (!is_signed && !goes_on_after(request->path, SLICE(PATH_PREFIX)) &&
        !goes_on_after(request->authority, SLICE(AGENT_HOST_PREFIX)))
        return false;
    struct route_match match;
    bool names_pool = route_match_pool(&match, request, domain, &(struct refusal){0});
    *route = (struct sandbox_route){0};
    if (match.by_host) {
        if (!names_pool || !text_has_prefix(match.subdomain, AGENT_HOST_PREFIX))
            return false;
        struct slice pool_key = slice_of(match.pool_key);
        set_label(route->namespace, slice_take(&pool_key, '/'));
        set_label(route->pool, pool_key);
        set_label(route->id, slice_of(match.subdomain + strlen(AGENT_HOST_PREFIX)));
    } else if (is_signed) {
        route->lacking = "way to tell which sandbox this signed address is for: make it with E2B_SANDBOX_URL unset";
        return true;
    } else if (goes_on_after(request->path, SLICE(PATH_PREFIX))) {
        struct slice rest = slice_after(request->path, strlen(PATH_PREFIX));
        set_label(route->namespace, slice_take(&rest, '/'));
        route->path_at = strlen(PATH_PREFIX) + strlen(route->namespace);
        /* An address that was configured with a slash at its end. */
        route->path_at += goes_on_after(slice_after(request->path, route->path_at), SLICE("//"));
    }
    if (*route->namespace)
        name_call(route, request);
    return *route->namespace;
}
