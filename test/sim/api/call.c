/* Parses a request's path and query. */
#include "test/sim/api/call.h"

#include "base/text.h"
#include "test/sim/api/status.h"

/* As in /apis/GROUP/VERSION/namespaces/NAMESPACE/PLURAL/NAME/SUBRESOURCE. */
#define SEGMENT_LIMIT 8

static const char *decoded(struct api_call *call, const char *text)
{
    AUTO_BUFFER struct buffer bytes = {0};
    if (!text || !strchr(text, '%') || !percent_decode(&bytes, slice_of(text)))
        return text;
    return draft_text(call->arena, bytes.data);
}

static bool parse_path(struct api_call *call, const struct api_catalog *catalog, char *path)
{
    const char *segments[SEGMENT_LIMIT] = {0};
    if (*path++ != '/')
        return false;
    for (size_t i = 0; path && i < SEGMENT_LIMIT; i++)
        segments[i] = decoded(call, strsep(&path, "/"));
    bool grouped = text_equal(segments[0], "apis");
    const char **rest = segments + (grouped ? 3 : 2);
    const char *version = rest[-1];
    if (text_equal(rest[0], "namespaces")) {
        call->namespace = rest[1];
        rest += 2;
    }
    if (path || !rest[0] || !(grouped || text_equal(segments[0], "api")))
        return false;
    const struct api_kind *kind = call->kind = api_catalog_find(catalog, rest[0]);
    call->name = rest[1];
    call->subresource = rest[2];
    return kind && text_equal(kind->group, grouped ? segments[1] : "") &&
           text_equal(kind->api_version + strlen(kind->group) + grouped, version) &&
           (kind->cluster_scoped ? !call->namespace : call->namespace || !call->name);
}

static bool parse_parameter(struct api_call *call, const char *name, const char *value)
{
    bool yes = text_equal(value, "true") || text_equal(value, "1");
    if (text_equal(name, "labelSelector"))
        call->labels = value;
    else if (text_equal(name, "fieldSelector"))
        call->fields = value;
    else if (text_equal(name, "continue"))
        call->token = *value ? value : NULL;
    else if (text_equal(name, "watch"))
        call->watch = yes;
    else if (text_equal(name, "allowWatchBookmarks"))
        call->bookmarks = yes;
    else if (text_equal(name, "limit"))
        return text_to_integer(value, &call->limit);
    else if (text_equal(name, "timeoutSeconds"))
        return text_to_integer(value, &call->timeout_seconds);
    else if (text_equal(name, "resourceVersion") && text_equal(value, "0"))
        call->version = API_ANY_VERSION;
    else if (text_equal(name, "resourceVersion"))
        return text_to_integer(value, &call->version) && call->version > 0;
    else
        return text_equal(name, "fieldValidation");
    return true;
}

int api_call_parse(struct api_call *call, const struct api_catalog *catalog, const char *target)
{
    char *query = draft_text(call->arena, target);
    if (!parse_path(call, catalog, strsep(&query, "?")))
        return api_status_not_modelled(call->out, target);
    for (char *value; (value = strsep(&query, "&"));) {
        const char *name = strsep(&value, "=");
        if (*name && !parse_parameter(call, name, value ? decoded(call, value) : ""))
            return api_status_not_modelled(call->out, target);
    }
    return 0;
}
