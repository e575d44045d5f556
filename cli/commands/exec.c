/* `exec`: wakes a key, runs a command in its pod, and records activity until that ends. */
#include "kube/exec/exec.h"
#include "base/random.h"
#include "cli/commands/commands.h"
#include "cli/commands/keyboard.h"
#include "cli/commands/lookup.h"
#include "cli/commands/waking.h"
#include "cli/decide/key_steps.h"
#include "cli/session/console.h"
#include "cli/text/input_guard.h"

#include <errno.h>
#include <unistd.h>

#define PROBE_LIMIT (10 * SECOND)
#define STALL_WORTH_A_NOTE (2 * SECOND)

struct shell_probe {
    struct session *session;
    bool passed, done;
};

struct remote_command {
    struct session *session;
    struct kube_exec *exec; /* NULL once it has ended */
    struct keyboard *keyboard;
    struct input_guard *guard; /* or NULL */
    bool may_hang;             /* it needs a guard and has none, and the user has not been told */
    int exit_code;
    bool done;
};

static void on_probed(void *context, const struct kube_exec_result *result)
{
    struct shell_probe *probe = context;
    probe->passed = result->outcome == KUBE_EXEC_EXITED && result->exit_code == 0;
    session_finish(probe->session, &probe->done);
}

/* Any other cause of a failure will show in the command's own exec. */
static bool can_guard(struct session *session, const struct pool *pool, const struct resource *resource,
                      const char *container)
{
    struct shell_probe probe = {session};
    struct kube_exec *exec =
        kube_exec_start(session_client(session),
                        &(struct kube_exec_request){session_namespace(session), resource->status.instance, container,
                                                    input_guard_probe(), .context = &probe, .done = on_probed});
    duration period = MIN(wake_renewal_period(pool, resource), PROBE_LIMIT);
    for (duration left = PROBE_LIMIT; left > 0 && !probe.done && !session_signal(session); left -= period) {
        session_wait(session, &probe.done, period);
        /* The first renewal beside the command warns if they fail. */
        if (!probe.done)
            waking_renew(session, resource, &(struct error){0});
    }
    if (!probe.done)
        kube_exec_cancel(exec);
    return probe.passed;
}

/* The terminal must be back to normal before anything else is printed. */
static void finish(struct remote_command *command)
{
    keyboard_detach(command->keyboard);
    kube_exec_cancel(command->exec);
    command->keyboard = NULL;
    command->exec = NULL;
    session_finish(command->session, &command->done);
}

static void on_output(void *context, enum kube_exec_stream stream, struct slice bytes)
{
    struct remote_command *command = context;
    AUTO_BUFFER struct buffer filtered = {0};
    if (command->guard && stream == KUBE_EXEC_STDERR) {
        if (input_guard_filter(command->guard, bytes, &filtered))
            keyboard_end_input(command->keyboard);
        bytes = buffer_slice(&filtered);
    }
    if (console_pass(stream == KUBE_EXEC_STDOUT ? STDOUT_FILENO : STDERR_FILENO, bytes))
        return;
    int cause = errno;
    finish(command);
    command->exit_code = console_fail_output(cause);
}

static void on_done(void *context, const struct kube_exec_result *result)
{
    struct remote_command *command = context;
    finish(command);
    command->exit_code = result->outcome == KUBE_EXEC_EXITED ? MIN(result->exit_code, 255) : EXIT_FAILURE;
    if (result->outcome != KUBE_EXEC_EXITED)
        console_note("error: the command %s: %s", result->outcome == KUBE_EXEC_LOST ? "was cut off" : "did not start",
                     result->message);
}

static void note_stall(struct remote_command *command)
{
    if (command->done || !command->may_hang || keyboard_stalled_for(command->keyboard) < STALL_WORTH_A_NOTE)
        return;
    command->may_hang = false;
    console_note("waiting: for the command to read its input. If it has ended, only Ctrl-C ends this wait, because "
                 "sh and cat, which would discard the rest, could not be run in the container");
}

/* The last renewal comes after the end, so that the idle time counts from there. */
static void hold_key(struct remote_command *command, const struct pool *pool, const struct resource *resource)
{
    struct session *session = command->session;
    bool warned = false;
    for (bool last = false; !last;) {
        session_wait(session, &command->done, wake_renewal_period(pool, resource));
        if (!command->done && session_signal(session)) {
            finish(command);
            command->exit_code = 128 + session_signal(session);
        }
        note_stall(command);
        last = command->done;
        struct error error;
        if (!waking_renew(session, resource, &error) && !warned) {
            warned = true;
            console_note("warning: the key may close, because its activity cannot be recorded: %s", error.message);
        }
    }
}

int command_exec(struct session *session, const struct command_line *line)
{
    struct error error;
    AUTO_OBJECT const struct pool *pool = lookup_keyed_pool(session, line->pool, &error);
    AUTO_OBJECT const struct resource *known = NULL;
    /* A typo must not make a key, with a pod and a volume. */
    if (!pool || !lookup_key(session, pool, line->key, &known, &error))
        return console_fail(&error);
    AUTO_OBJECT const struct resource *resource =
        waking_await(session, pool, line->key, (struct wake_wish){.interactive = line->terminal}, &error);
    AUTO_FREE char *container =
        resource ? lookup_container(session, pool, resource->status.instance, line->container, &error) : NULL;
    if (!container)
        return console_fail(&error);
    bool terminal = line->terminal && isatty(STDIN_FILENO);
    if (line->terminal && !terminal)
        console_note("standard input is no terminal, so the command gets none");

    bool interactive = line->input || line->terminal;
    bool piped = interactive && !isatty(STDIN_FILENO);
    bool guarded = piped && can_guard(session, pool, resource, container);
    struct input_guard guard;
    input_guard_init(&guard, random_number(loop_process(session_loop(session))));
    AUTO_FREE const char **wrapped = guarded ? input_guard_wrap(&guard, line->rest) : NULL;

    session_set_timeout(session, 0);
    session_catch_signals(session);
    struct remote_command command = {session, .guard = guarded ? &guard : NULL, .may_hang = piped && !guarded};
    struct kube_exec_request request = {
        session_namespace(session), resource->status.instance, container,       guarded ? wrapped : line->rest,
        .context = &command,        .output = on_output,       .done = on_done, .interactive = interactive,
        .terminal = terminal,
    };
    command.exec = kube_exec_start(session_client(session), &request);
    if (interactive)
        command.keyboard = keyboard_attach(session_loop(session), command.exec, terminal);
    hold_key(&command, pool, resource);
    return command.exit_code;
}
