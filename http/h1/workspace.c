#include "http/h1/workspace.h"

#include "http/h1/writer.h"

struct h1_workspace *h1_workspace_new(void)
{
    /* Not zeroed, so that the long arrays take memory only as far as they are used. */
    struct h1_workspace *workspace = memory_resize(NULL, sizeof *workspace);
    workspace->spare = workspace->body.data = workspace->before = workspace->after = (struct buffer){0};
    return workspace;
}

void h1_workspace_free(struct h1_workspace *workspace)
{
    buffer_free(&workspace->spare);
    buffer_free(&workspace->body.data);
    buffer_free(&workspace->before);
    buffer_free(&workspace->after);
    free(workspace);
}

void h1_workspace_send(struct h1_workspace *workspace, struct connection *connection, enum h1_framing framing,
                       const struct http_part *part)
{
    struct slice data = h1_frame_part(framing, part, &workspace->before, &workspace->after);
    const struct slice pieces[] = {buffer_slice(&workspace->before), data, buffer_slice(&workspace->after)};
    connection_send(connection, pieces, ARRAY_LENGTH(pieces));
    workspace->before.length = workspace->after.length = 0;
}
