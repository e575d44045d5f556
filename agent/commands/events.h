/* The messages of a command's stream. */
#pragma once

#include "agent/rpc/call.h"
#include "agent/system/child.h"

#define EVENT_KEEPALIVE "{\"event\":{\"keepalive\":{}}}"

struct command_outcome {
    int wait_status;
    bool timed_out;
};

void event_send_start(struct rpc_call *call, pid_t pid);
void event_append_output(struct buffer *out, enum child_channel channel, struct slice bytes);
/* Ends the call too. */
void event_send_end(struct rpc_call *call, struct command_outcome outcome);
