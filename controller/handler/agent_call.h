/* An exec handler's call through the agent in a sandbox's pod. api/agent_run.h has the protocol. */
#pragma once

#include "controller/handler/call_protocol.h"
#include "controller/handler/exec_cleanup.h"

/* Sends nothing until call_begin. A traced call takes its container's old records from `cleanup`, and removes them. */
struct call *agent_call_new(struct process *process, struct exec_cleanup *cleanup, const struct call_request *request,
                            bool attach);
