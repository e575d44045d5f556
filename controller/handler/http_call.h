/* A call as a POST, and for a handler that answers 202, the polling and cancelling that follow. */
#pragma once

#include "controller/handler/call_protocol.h"

/* Sends nothing until call_begin. */
struct call *http_call_new(struct process *process, const struct call_request *request, bool attach);
