/*
 * One running command, and the calls that are attached to it.
 *
 * Each attached call gets all output from then on, so the slowest sets the pace. With none attached, output is dropped.
 */
#pragma once

#include "agent/commands/events.h"
#include "agent/commands/input.h"

#define COMMAND_MAX_ATTACHED 16

struct user_command;

struct user_command_options {
    struct program program;
    bool input;
    const struct terminal_size *terminal; /* or NULL */
    /* From the loop, once its calls have ended. It must free the command. */
    void (*ended)(void *context, struct command_outcome outcome);
    void *context;
};

/* Takes the call over. The command is killed at the call's timeout, also if the call has gone. NULL if it fails. */
struct user_command *user_command_start(struct process *process, struct children *children,
                                        const struct user_command_options *options, struct rpc_call *call);
/* It must have no calls. Kills it if it still runs. */
void user_command_free(struct user_command *command);
struct child *user_command_child(const struct user_command *command);

/* These take the call over. */
void user_command_attach(struct user_command *command, struct rpc_call *call);
void user_command_input(struct user_command *command, struct rpc_call *call, enum input_action action,
                        bool for_terminal, struct buffer *bytes);
void user_command_resize(struct user_command *command, struct rpc_call *call, struct terminal_size size);
