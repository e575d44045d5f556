/* The gateway's flags. */
#pragma once

#include "base/flags.h"

struct gateway_settings {
    const char *listen, *domain, *jwks_hosts;
    duration shutdown_delay, shutdown_timeout;
    duration header_timeout, idle_timeout, stall_timeout, answer_timeout;
    int max_connections;
    bool access_log, batch_activity;
};

#define GATEWAY_MAX_FLAGS 16

/* Fills in the defaults, describes a flag for each setting in `flags`, and returns how many there are. */
size_t gateway_flags(struct gateway_settings *settings, struct flag flags[GATEWAY_MAX_FLAGS]);
