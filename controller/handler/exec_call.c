/* Runs, attaches to and stops one exec, and reads what the wrapper answers. */
#include "controller/handler/exec_call.h"

#include "base/text.h"
#include "controller/handler/exec_run.h"
#include "kube/exec/exec.h"

/* A new node can run pods for tens of seconds before the API server reaches its kubelet. */
#define KUBELET_PATIENCE MINUTE
/* The API server takes 30 s to report a kubelet that drops packets. Only then is it known that nothing started. */
#define KUBELET_DIAL_LIMIT (35 * SECOND)
/* How long a start counts as under way without a sign of life. A direct command need not give any. */
#define START_LIMIT (3 * SECOND)
#define DIRECT_START_LIMIT 500
#define VERDICT_LIMIT 256

struct exec_call {
    struct exec_run run;
    struct kube_exec *exec;
    struct buffer verdict;
    bool direct, verdict_complete;
    bool heard; /* the latest exec has printed something */
};

static void on_output(void *context, enum kube_exec_stream stream, struct slice bytes)
{
    struct exec_call *exec = context;
    admission_end_start(&exec->run.call.admission);
    exec->heard = true;
    if (stream == KUBE_EXEC_STDOUT && !exec->direct && !exec->verdict_complete) {
        if (!exec->verdict.length && *bytes.data == '\n') {
            exec_run_under_way(&exec->run);
            bytes = (struct slice){bytes.data + 1, bytes.length - 1};
        }
        const char *newline = memchr(bytes.data, '\n', bytes.length);
        size_t length = newline ? (size_t)(newline - bytes.data) : bytes.length;
        buffer_append(&exec->verdict, bytes.data, MIN(length, VERDICT_LIMIT - exec->verdict.length));
        if (!newline)
            return;
        exec->verdict_complete = true;
        bytes = (struct slice){newline + 1, bytes.length - length - 1};
    }
    output_append(stream == KUBE_EXEC_STDOUT ? &exec->run.call.output : &exec->run.call.errors, bytes);
}

/* How long to wait for a kubelet that cannot be reached. Calls that their callers repeat wait less. */
static duration kubelet_patience(const struct call *call)
{
    if (text_equal(call->kind, "cycle"))
        return call->patience;
    bool repeated = text_equal(call->kind, "close") || text_equal(call->kind, "idle-check");
    return repeated ? MIN(call->timeout, KUBELET_PATIENCE) : KUBELET_PATIENCE;
}

static bool stop_waits_for_kubelet(const struct exec_call *exec)
{
    return clock_monotonic(exec->run.call.runtime->process) - exec->run.stop_began_at <
           kubelet_patience(&exec->run.call);
}

static void not_started(struct exec_call *exec, duration patience, const char *why)
{
    struct error cause;
    bool missing = strstr(why, "executable file not found") || strstr(why, "no such file or directory");
    error_set(&cause, "cannot start the handler%s: %s",
              missing && !exec->direct ? " (an image without sh needs `direct: true`)" : "", why);
    call_not_started(&exec->run.call, missing ? 0 : patience, cause.message);
}

static void on_report(struct exec_call *exec, struct wrapper_report report)
{
    if (report.verdict == WRAPPER_EXITED) {
        exec_run_exited(&exec->run, report.exit_code);
    } else if (exec->run.stage == EXEC_STOP || report.verdict == WRAPPER_EXPIRED || report.verdict == WRAPPER_STOPPED) {
        exec_run_halted(&exec->run, false);
    } else if (report.verdict == WRAPPER_REFUSED && exec->run.stage == EXEC_START) {
        not_started(exec, 0, report.cause);
    } else {
        exec_run_lost(&exec->run, report.cause, false);
    }
}

static void on_done(void *context, const struct kube_exec_result *result)
{
    struct exec_call *exec = context;
    struct wrapper_report report = wrapper_parse(buffer_slice(&exec->verdict).data);
    bool exited = result->outcome == KUBE_EXEC_EXITED;
    exec->exec = NULL;
    admission_end_start(&exec->run.call.admission);
    if (result->kubelet_unreachable && exec->run.stage == EXEC_STOP && stop_waits_for_kubelet(exec))
        exec_run_extend_stop(&exec->run);
    if (result->outcome == KUBE_EXEC_NOT_STARTED && exec->run.stage == EXEC_START)
        not_started(exec, result->kubelet_unreachable ? kubelet_patience(&exec->run.call) : exec->run.call.patience,
                    result->message);
    else if (exec->direct && exited)
        exec_run_exited(&exec->run, result->exit_code);
    else if (exec->direct)
        exec_run_lost(&exec->run, result->message, true);
    else if (exited && result->exit_code == 0 && exec->verdict_complete && report.verdict != WRAPPER_SILENT)
        on_report(exec, report);
    else
        exec_run_interrupted(&exec->run, exited ? "its shell ended without a result" : result->message);
}

static void add_all(struct command *command, const struct command *more)
{
    for (size_t i = 0; i < more->count; i++)
        command_add(command, more->words[i]);
}

static struct command wrapped_command(const struct exec_call *exec)
{
    static const enum wrapper_mode modes[] = {
        [EXEC_START] = WRAPPER_START, [EXEC_ATTACH] = WRAPPER_ATTACH, [EXEC_STOP] = WRAPPER_STOP};
    const struct call *call = &exec->run.call;
    const char *old = exec->run.stage == EXEC_START ? exec->run.old : NULL;
    struct command command =
        wrapper_command(modes[exec->run.stage], &(struct wrapper_run){call->pod->object.uid, exec->run.id,
                                                                      exec->run.keep, old, exec->run.stop_grace});
    if (exec->run.stage != EXEC_START)
        return command;
    /* The wrapper's timeout is for when no controller is there. It sends one byte too many, to show cut output. */
    command_add(&command, log_number(call->timeout / SECOND + 2).text);
    command_add(&command, log_number((int64_t)call->output.limit + 1).text);
    command_add(&command, log_number((int64_t)call->errors.limit + 1).text);
    command_add(&command, log_number((int64_t)exec->run.input.length).text);
    add_all(&command, &exec->run.variables);
    command_add(&command, "--");
    add_all(&command, &exec->run.command);
    return command;
}

static void step(struct call *call)
{
    struct exec_call *exec = (struct exec_call *)call;
    AUTO_COMMAND struct command wrapped = exec->direct ? (struct command){0} : wrapped_command(exec);
    exec_run_begin_step(&exec->run);
    buffer_free(&exec->verdict);
    exec->verdict_complete = exec->heard = false;
    admission_limit_start(&call->admission, exec->direct ? DIRECT_START_LIMIT : START_LIMIT);
    /* This bounds a start that hangs. The wrapper's first line starts the timeout again. */
    if (exec->run.stage == EXEC_START)
        call_start_timeout(call, exec->direct ? 0 : MIN(kubelet_patience(call), KUBELET_DIAL_LIMIT));
    struct kube_exec_request request = {
        .namespace = call->pod->object.namespace,
        .pod = call->pod->object.name,
        .container = exec->run.container,
        .command = (const char *const *)(exec->direct ? exec->run.command.words : wrapped.words),
        .input = exec->run.stage == EXEC_START ? buffer_slice(&exec->run.input) : slice_of(NULL),
        .fence = call->runtime->fence,
        .context = exec,
        .output = on_output,
        .done = on_done,
    };
    exec->exec = kube_exec_start(call->runtime->client, &request);
}

static bool may_have_started(const struct call *call)
{
    const struct exec_call *exec = (const struct exec_call *)call;
    return exec->exec || exec->run.stage != EXEC_START;
}

static void on_stop_overdue(struct exec_run *run)
{
    struct exec_call *exec = (struct exec_call *)run;
    /* Past the timeout, the wrapper has stopped the command by itself. */
    bool may_still_run = run->call.cancelled || run->loss;
    if (may_still_run && exec->exec && !exec->heard && stop_waits_for_kubelet(exec))
        exec_run_extend_stop(run);
    else
        exec_run_halted(run, may_still_run);
}

static void stop(struct call *call)
{
    if (((struct exec_call *)call)->direct)
        call_finish_stopped(call, true);
    else
        exec_run_stop(call);
}

static void drop(struct exec_run *run)
{
    struct exec_call *exec = (struct exec_call *)run;
    kube_exec_cancel(exec->exec);
    exec->exec = NULL;
    buffer_free(&exec->verdict);
}

struct call *exec_call_new(struct process *process, struct exec_cleanup *cleanup, const struct call_request *request,
                           bool attach)
{
    static const struct call_protocol protocol = {step, stop, may_have_started, exec_run_destroy, HANDLER_EXEC};
    static const struct exec_transport transport = {drop, on_stop_overdue};
    struct exec_call *exec = memory_new(struct exec_call);
    exec->direct = request->handler->direct;
    exec_run_init(&exec->run, &protocol, &transport, process, cleanup, request, attach);
    return &exec->run.call;
}
