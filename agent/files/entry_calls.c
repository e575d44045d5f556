#include "agent/files/entry_calls.h"

#include "agent/files/directory.h"
#include "agent/files/entry.h"
#include "agent/files/protocol.h"
#include "base/text.h"

#include <stdio.h>

typedef bool entry_action(const char *source, const char *path, struct failure *failure);

static bool make_directory(UNUSED const char *source, const char *path, struct failure *failure)
{
    struct stat status;
    if (!directory_make_parents(path, failure))
        return false;
    if (mkdir(path, 0777) == 0)
        return true;
    /* Clients take "already exists" for a directory that is there. */
    if (errno == EEXIST && (stat(path, &status) != 0 || !S_ISDIR(status.st_mode)))
        return failure_set(failure, EINVAL, "it exists and is not a directory: %s", path);
    return failure_of_call(failure, "make the directory", path);
}

static bool move(const char *source, const char *path, struct failure *failure)
{
    if (lstat(source, &(struct stat){0}) != 0)
        return failure_of_lookup(failure, "move", source);
    if (text_has_prefix(path, source) && path[strlen(source)] == '/')
        return failure_set(failure, EINVAL, "cannot move something into itself: %s", source);
    if (!directory_make_parents(path, failure))
        return false;
    if (rename(source, path) == 0)
        return true;
    if (errno == EXDEV)
        return failure_set(failure, EXDEV,
                           "the move would cross file systems or image layers, which mv can do: %s to %s", source,
                           path);
    int number = errno == EEXIST ? ENOTEMPTY : errno;
    AUTO_FREE char *both = text_format("%s to %s", source, path);
    errno = number;
    return failure_of_call(failure, "move", both);
}

static void act(struct rpc_call *call, const struct user *user, entry_action *action, const char *source,
                const char *path)
{
    struct failure failure;
    CLEANUP(entry_owners_free) struct entry_owners owners = {0};
    AUTO_BUFFER struct buffer answer = {0};
    user_enter(user);
    bool done =
        (!action || action(source, path, &failure)) && entry_describe(&answer, "{\"entry\":", path, &owners, &failure);
    user_leave(user);
    buffer_append_text(&answer, "}");
    if (done)
        rpc_answer_text(call, buffer_slice(&answer), true);
    else
        protocol_fail_call(call, &failure);
}

static void on_stat(void *context, struct rpc_call *call, const cJSON *request)
{
    AUTO_USER struct user user = {0};
    AUTO_FREE char *path = protocol_begin(context, call, request, "path", false, &user);
    if (path)
        act(call, &user, NULL, NULL, path);
}

static void on_make_directory(void *context, struct rpc_call *call, const cJSON *request)
{
    AUTO_USER struct user user = {0};
    AUTO_FREE char *path = protocol_begin(context, call, request, "path", true, &user);
    if (path)
        act(call, &user, make_directory, NULL, path);
}

static void on_move(void *context, struct rpc_call *call, const cJSON *request)
{
    AUTO_USER struct user user = {0};
    AUTO_FREE char *source = protocol_begin(context, call, request, "source", true, &user);
    AUTO_FREE char *path = source ? protocol_begin(context, call, request, "destination", true, &user) : NULL;
    if (path)
        act(call, &user, move, source, path);
}

void entry_calls_add(struct rpc_server *rpc, struct files_context *context)
{
    static const struct rpc_method methods[] = {
        {"/filesystem.Filesystem/Stat", RPC_UNARY, on_stat},
        {"/filesystem.Filesystem/MakeDir", RPC_UNARY, on_make_directory},
        {"/filesystem.Filesystem/Move", RPC_UNARY, on_move},
    };
    rpc_server_add(rpc, methods, ARRAY_LENGTH(methods), context);
}
