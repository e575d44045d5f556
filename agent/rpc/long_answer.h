/* A unary call's answer that may be too long to queue. It is held against RPC_BUDGET until its client has taken it. */
#pragma once

#include "agent/rpc/call.h"

/* Takes the call over, and fails it if there is no room. */
void long_answer_send(struct rpc_call *call, const cJSON *message);
