/*
 * The plugin's commands. Each gets a command line that fits its usage, prints its result or its error, and returns the
 * exit code.
 */
#pragma once

#include "cli/session/session.h"

typedef int command_function(struct session *session, const struct command_line *line);

command_function command_status, command_keys;
command_function command_logs, command_exec, command_wake, command_close;
command_function command_run;
command_function command_rollout_status, command_rollout_history, command_rollout_undo, command_rollout_restart;
/* The session is NULL with --offline and --namespace. */
command_function command_token;
