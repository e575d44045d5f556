#include "agent/commands/user_command.h"

#include <errno.h>

struct user_command {
    struct child *child;
    struct list attached, inputs;
    struct timer timeout;
    void (*ended)(void *context, struct command_outcome outcome);
    void *context;
    bool has_input, has_terminal, timed_out;
};

struct attachment {
    struct list_node node;
    struct user_command *command;
    struct rpc_call *call;
    bool started_it;
};

static void keep_pace(struct user_command *command)
{
    bool behind = false;
    list_for_each(attachment, &command->attached, struct attachment, node)
        behind |= !rpc_writable(attachment->call);
    child_pause(command->child, behind);
}

static void on_call_writable(void *context)
{
    keep_pace(((struct attachment *)context)->command);
}

static void on_call_cancelled(void *context)
{
    struct attachment *attachment = context;
    list_remove(&attachment->node);
    keep_pace(attachment->command);
    free(attachment);
}

static void attach(struct user_command *command, struct rpc_call *call, bool started_it)
{
    struct attachment *attachment = memory_new(struct attachment);
    *attachment = (struct attachment){.command = command, .call = call, .started_it = started_it};
    list_append(&command->attached, &attachment->node);
    rpc_set_owner(call, (struct rpc_owner){on_call_cancelled, on_call_writable, attachment});
    event_send_start(call, child_pid(command->child));
}

void user_command_attach(struct user_command *command, struct rpc_call *call)
{
    if (command->attached.length < COMMAND_MAX_ATTACHED)
        attach(command, call, false);
    else
        rpc_fail(call, RPC_RESOURCE_EXHAUSTED, "at most %d clients may be attached to a command", COMMAND_MAX_ATTACHED);
}

static void on_output(void *context, enum child_channel channel, struct slice bytes)
{
    struct user_command *command = context;
    if (!command->attached.length)
        return;
    AUTO_BUFFER struct buffer event = {0};
    buffer_reserve(&event, bytes.length / 3 * 4 + 64);
    event_append_output(&event, channel, bytes);
    list_for_each(attachment, &command->attached, struct attachment, node)
        rpc_send_text(attachment->call, buffer_slice(&event));
    keep_pace(command);
}

static void on_input_writable(void *context)
{
    struct user_command *command = context;
    input_flush(&command->inputs, command->child);
}

static void on_ended(void *context, int wait_status)
{
    struct user_command *command = context;
    struct command_outcome outcome = {wait_status, command->timed_out};
    child_close_input(command->child);
    input_flush(&command->inputs, command->child);
    list_for_each(attachment, &command->attached, struct attachment, node) {
        /* That call's own timer is due at the same moment, and its answer must not depend on which comes first. */
        if (command->timed_out && attachment->started_it)
            rpc_fail(attachment->call, RPC_DEADLINE_EXCEEDED, "the command was killed at its timeout");
        else
            event_send_end(attachment->call, outcome);
        list_remove(&attachment->node);
        free(attachment);
    }
    command->ended(command->context, outcome);
}

static void on_timeout(struct timer *timer)
{
    struct user_command *command = container_of(timer, struct user_command, timeout);
    command->timed_out = !child_exited(command->child);
    child_signal(command->child, SIGKILL);
}

struct user_command *user_command_start(struct process *process, struct children *children,
                                        const struct user_command_options *options, struct rpc_call *call)
{
    struct user_command *command = memory_new(struct user_command);
    *command = (struct user_command){.ended = options->ended,
                                     .context = options->context,
                                     .has_input = options->input,
                                     .has_terminal = options->terminal != NULL};
    struct child_options child = {.program = options->program,
                                  .input = options->input,
                                  .terminal = options->terminal,
                                  .output = on_output,
                                  .writable = on_input_writable,
                                  .ended = on_ended,
                                  .context = command};
    struct error error;
    if (!(command->child = child_start(children, &child, &error))) {
        rpc_fail(call, spawn_ran_out(errno) ? RPC_RESOURCE_EXHAUSTED : RPC_INVALID_ARGUMENT, "%s", error.message);
        free(command);
        return NULL;
    }
    timer_init(&command->timeout, process, on_timeout);
    duration limit = rpc_time_left(call);
    if (limit != NEVER)
        timer_start(&command->timeout, limit);
    attach(command, call, true);
    return command;
}

void user_command_free(struct user_command *command)
{
    timer_stop(&command->timeout);
    child_free(command->child);
    free(command);
}

struct child *user_command_child(const struct user_command *command)
{
    return command->child;
}

void user_command_input(struct user_command *command, struct rpc_call *call, enum input_action action,
                        bool for_terminal, struct buffer *bytes)
{
    if (for_terminal != command->has_terminal) {
        rpc_fail(call, RPC_INVALID_ARGUMENT,
                 for_terminal ? "the command has no terminal" : "the command has a terminal in place of stdin");
    } else if (!for_terminal && !command->has_input && action != INPUT_CLOSE) {
        rpc_fail(call, RPC_FAILED_PRECONDITION, "the command was started without stdin");
    } else {
        input_enqueue(&command->inputs, call, action, bytes);
        input_flush(&command->inputs, command->child);
    }
}

void user_command_resize(struct user_command *command, struct rpc_call *call, struct terminal_size size)
{
    if (command->has_terminal && child_resize(command->child, size))
        rpc_answer(call, NULL);
    else
        rpc_fail(call, RPC_INVALID_ARGUMENT, "the command has no terminal");
}
