/* ListDir and Remove: the calls that walk a tree, in turns with all other calls. One stops when its client goes. */
#pragma once

#include "agent/files/context.h"
#include "agent/rpc/call.h"

/* Most end within their first turn, and so never count. */
#define TREE_MAX_CALLS 64

void tree_calls_add(struct rpc_server *rpc, struct files_context *context);
