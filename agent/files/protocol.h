/* What all file calls have in common: their user, their paths, and how a failure is answered. */
#pragma once

#include "agent/files/context.h"
#include "agent/files/failure.h"
#include "agent/rpc/call.h"
#include "agent/system/user.h"

/* The absolute path, as bytes, that a client's text stands for. The caller frees it. */
char *protocol_path(const struct user *user, struct slice text, struct failure *failure);
/*
 * Finds the call's user, and returns the path in a field of its request, which is the user's directory if it is empty
 * and not `required`. On NULL, it has failed the call. The user may have been found by an earlier use.
 */
char *protocol_begin(const struct files_context *context, struct rpc_call *call, const cJSON *request,
                     const char *field, bool required, struct user *user);
void protocol_fail_call(struct rpc_call *call, const struct failure *failure);
/* Closes the stream. */
void protocol_fail_request(struct http_stream *stream, const struct failure *failure);
