/* What the modules of the proxy work with. proxy.c fills it in, and the others only read. */
#pragma once

#include "base/budget.h"
#include "base/process.h"
#include "http/client.h"

struct proxy_context {
    struct process *process;
    struct http_client *instances;
    struct budget *budget; /* of buffered bytes */
    duration stall_timeout, answer_timeout;
    struct log_throttle *warnings;
    struct router *router;
    struct secret_cache *secrets;
};
