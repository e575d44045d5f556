#include "kube/transport/path.h"

#include "base/text.h"

void kube_path_append(struct buffer *path, const char *name)
{
    if (!name)
        return;
    buffer_append_text(path, "/");
    /* A server would resolve these two as directories. */
    if (text_equal(name, ".") || text_equal(name, ".."))
        buffer_append_text(path, name[1] ? "%2E%2E" : "%2E");
    else if (!*name)
        buffer_append_text(path, "%20"); /* an empty name would address the whole collection */
    else
        percent_encode(path, slice_of(name));
}
