#include "agent/files/protocol.h"

#include "agent/files/name.h"
#include "agent/rpc/reply.h"
#include "base/text.h"

#include <limits.h>

struct verdict {
    int status;
    enum rpc_code code;
};

static struct verdict verdict_of(int number)
{
    switch (number) {
    case ENOENT:
        return (struct verdict){404, RPC_NOT_FOUND};
    case EEXIST:
        return (struct verdict){409, RPC_ALREADY_EXISTS};
    case EINVAL:
    case EISDIR:
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG:
        return (struct verdict){400, RPC_INVALID_ARGUMENT};
    case EACCES:
    case EPERM:
    case EROFS:
        return (struct verdict){403, RPC_PERMISSION_DENIED};
    case EBUSY:
    case ETXTBSY:
    case ENOTEMPTY:
    case EXDEV:
        return (struct verdict){409, RPC_FAILED_PRECONDITION};
    case ETIMEDOUT:
        return (struct verdict){408, RPC_DEADLINE_EXCEEDED};
    case EFBIG:
        return (struct verdict){413, RPC_FAILED_PRECONDITION};
    case EPROTONOSUPPORT:
        return (struct verdict){415, RPC_UNIMPLEMENTED};
    case ENOSPC:
    case EDQUOT:
        return (struct verdict){507, RPC_RESOURCE_EXHAUSTED};
    case FAILURE_LIMIT:
    case EMFILE:
    case ENFILE:
        return (struct verdict){429, RPC_RESOURCE_EXHAUSTED};
    default:
        return (struct verdict){500, RPC_INTERNAL};
    }
}

void protocol_fail_call(struct rpc_call *call, const struct failure *failure)
{
    rpc_fail(call, verdict_of(failure->number).code, "%s", failure->error.message);
}

void protocol_fail_request(struct http_stream *stream, const struct failure *failure)
{
    reply_error(stream, verdict_of(failure->number).status, "%s", failure->error.message);
}

char *protocol_path(const struct user *user, struct slice text, struct failure *failure)
{
    AUTO_BUFFER struct buffer name = {0};
    name_from_text(&name, text);
    if (memchr(text.data, '\0', text.length))
        failure_set(failure, EINVAL, "a path cannot hold a NUL");
    else if (name.length >= PATH_MAX)
        failure_set(failure, ENAMETOOLONG, "a path may have at most %d bytes", PATH_MAX - 1);
    else
        return user_resolve_path(user, buffer_slice(&name).data);
    return NULL;
}

char *protocol_begin(const struct files_context *context, struct rpc_call *call, const cJSON *request,
                     const char *field, bool required, struct user *user)
{
    struct failure failure = {0};
    if (!user->container && !user_find(context->container, rpc_user(call), user, &failure.error)) {
        rpc_fail(call, RPC_UNAUTHENTICATED, "%s", failure.error.message);
        return NULL;
    }
    const cJSON *json = json_at(request, field);
    AUTO_BUFFER struct buffer text = {0};
    json_bytes(json, &text);
    if ((json && !cJSON_IsString(json)) || (required && !text.length)) {
        rpc_fail(call, RPC_INVALID_ARGUMENT, "%s must be a string%s", field, required ? " that is not empty" : "");
        return NULL;
    }
    char *path = protocol_path(user, buffer_slice(&text), &failure);
    if (!path)
        protocol_fail_call(call, &failure);
    return path;
}
