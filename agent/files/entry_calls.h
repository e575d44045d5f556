/* Stat, MakeDir and Move: the calls that act on one entry and answer at once with its description. */
#pragma once

#include "agent/files/context.h"
#include "agent/rpc/call.h"

void entry_calls_add(struct rpc_server *rpc, struct files_context *context);
