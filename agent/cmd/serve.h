/* Runs the agent's server in this process, until SIGTERM or SIGINT. */
#pragma once

#include "agent/server.h"

/* `listening` runs once connections are taken, and may be NULL. */
bool serve(const struct agent_server_options *options, void (*listening)(void *context), void *context,
           struct error *error);
