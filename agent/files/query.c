#include "agent/files/query.h"

#include "base/form.h"

static bool read_value(const char *name, struct slice text, char **value, struct failure *failure)
{
    AUTO_BUFFER struct buffer decoded = {0};
    if (*value)
        return failure_set(failure, EINVAL, "the query has %s twice", name);
    if (!form_decode(&decoded, text))
        return failure_set(failure, EINVAL, "the query's %s has a %% without two hex digits", name);
    if (decoded.length && strlen(decoded.data) != decoded.length)
        return failure_set(failure, EINVAL, "the query's %s holds a NUL", name);
    *value = decoded.length ? buffer_take(&decoded) : NULL;
    return true;
}

bool files_query_read(struct slice text, struct files_query *query, struct failure *failure)
{
    slice_take(&text, '?');
    while (text.length) {
        struct slice value = slice_take(&text, '&');
        struct slice name = slice_take(&value, '=');
        if ((slice_equal(name, SLICE("path")) && !read_value("path", value, &query->path, failure)) ||
            (slice_equal(name, SLICE("username")) && !read_value("username", value, &query->username, failure)))
            return false;
    }
    return true;
}

void files_query_free(struct files_query *query)
{
    free(query->path);
    free(query->username);
}
