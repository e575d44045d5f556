/*
 * Runs the agent in the background, below a supervisor that reaps what commands leave behind, and starts the agent
 * again when it ends. Neither holds the caller's standard descriptors.
 */
#pragma once

#include "agent/server.h"

/* Returns once the agent listens. If one was started for this address before, it only waits for that. */
bool supervisor_start(const struct agent_server_options *options, struct error *error);
