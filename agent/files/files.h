/*
 * The file service: /files, and the Connect service filesystem.Filesystem.
 *
 * It calls the file system from the loop. Long work takes turns with other calls, and nothing is opened that could make
 * it wait. But a file system that hangs, such as a network mount that is cut off, holds up the agent.
 */
#pragma once

#include "agent/rpc/call.h"
#include "agent/system/container.h"
#include "base/budget.h"
#include "base/loop.h"

/* For the names that all listings, watches and uploads hold together. */
#define FILES_NAMES_BUDGET ((size_t)5 * 1024 * 1024)

struct files;

/* Adds its methods to `rpc`. Downloads go in small pieces once half of `buffers` is used. */
struct files *files_new(struct loop *loop, const struct container *container, struct rpc_server *rpc,
                        const struct budget *buffers);
/* After rpc_server_free. Breaks off uploads and downloads. */
void files_free(struct files *files);
/* Takes over the stream of a request for /files. */
void files_handle(struct files *files, struct http_stream *stream, const struct http_head *request);
