/* A call as an exec: directly, or under wrapper.sh, which later execs can attach to and stop. */
#pragma once

#include "controller/handler/call_protocol.h"
#include "controller/handler/exec_cleanup.h"

/* Sends nothing until call_begin. A traced exec takes its container's old records from `cleanup`, and removes them. */
struct call *exec_call_new(struct process *process, struct exec_cleanup *cleanup, const struct call_request *request,
                           bool attach);
