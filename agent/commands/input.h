/* The calls that wait to write to one command, in the order in which they came. */
#pragma once

#include "agent/rpc/call.h"
#include "agent/system/child.h"

enum input_action {
    INPUT_WRITE,        /* and then answer the call */
    INPUT_WRITE_STREAM, /* and then ask the call for its next message */
    INPUT_CLOSE,
};

/* Takes the call and the bytes over. If the call is cancelled, what has not been written is dropped. */
void input_enqueue(struct list *queue, struct rpc_call *call, enum input_action action, struct buffer *bytes);
/* Writes what the child takes. */
void input_flush(struct list *queue, struct child *child);
