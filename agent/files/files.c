#include "agent/files/files.h"

#include "agent/files/download.h"
#include "agent/files/entry_calls.h"
#include "agent/files/protocol.h"
#include "agent/files/query.h"
#include "agent/files/tree_calls.h"
#include "agent/files/upload.h"
#include "agent/files/watchers.h"
#include "agent/rpc/reply.h"

struct files {
    struct files_context context;
    struct watchers *watchers;
};

struct files *files_new(struct loop *loop, const struct container *container, struct rpc_server *rpc,
                        const struct budget *buffers)
{
    struct files *files = memory_new(struct files);
    files->context =
        (struct files_context){loop,    loop_process(loop),   container,
                               buffers, {FILES_NAMES_BUDGET}, .scratch = memory_resize(NULL, FILES_SCRATCH_SIZE)};
    entry_calls_add(rpc, &files->context);
    tree_calls_add(rpc, &files->context);
    files->watchers = watchers_new(rpc, &files->context);
    return files;
}

void files_free(struct files *files)
{
    list_for_each(transfer, &files->context.transfers, struct transfer, node)
        transfer->stop(transfer);
    watchers_free(files->watchers);
    free(files->context.scratch);
    free(files);
}

/* The query's user comes before the one in Authorization. */
static bool find_user(const struct files *files, const struct http_head *request, const char *in_query,
                      struct user *user, struct error *error)
{
    AUTO_FREE char *basic = NULL;
    return (in_query || rpc_read_user(request, &basic, error)) &&
           user_find(files->context.container, in_query ? in_query : basic, user, error);
}

void files_handle(struct files *files, struct http_stream *stream, const struct http_head *request)
{
    CLEANUP(files_query_free) struct files_query query = {0};
    AUTO_USER struct user user = {0};
    struct failure failure;
    bool posts = slice_equal(request->method, SLICE("POST"));
    bool head_only = slice_equal(request->method, SLICE("HEAD"));
    if (!posts && !head_only && !slice_equal(request->method, SLICE("GET")))
        reply_error(stream, 405, "/files takes only GET, HEAD and POST");
    else if (!files_query_read(request->query, &query, &failure))
        protocol_fail_request(stream, &failure);
    else if (!find_user(files, request, query.username, &user, &failure.error))
        reply_error(stream, 401, "%s", failure.error.message);
    else if (posts)
        upload_start(&files->context, stream, request, &user, query.path);
    else if (!query.path || request->has_body)
        reply_error(stream, 400, "a download needs a path in its query, and takes no body");
    else
        download_start(&files->context, stream, &user, query.path, head_only);
}
