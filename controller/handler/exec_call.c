/* Runs, attaches to and stops one exec, and reads what the wrapper answers. */
#include "controller/handler/exec_call.h"

#include "base/random.h"
#include "base/text.h"
#include "controller/handler/wrapper.h"
#include "kube/exec/exec.h"

#include <inttypes.h>

/* How long execs may keep failing before a run is given up: long enough for a kubelet to restart. */
#define ATTACH_PATIENCE (2 * MINUTE)
#define STOP_PATIENCE (10 * SECOND)
/* A new node can run pods for tens of seconds before the API server reaches its kubelet. */
#define KUBELET_PATIENCE MINUTE
/* The API server takes 30 s to report a kubelet that drops packets. Only then is it known that nothing started. */
#define KUBELET_DIAL_LIMIT (35 * SECOND)
/* How long a start counts as under way without a sign of life. A direct command need not give any. */
#define START_LIMIT (3 * SECOND)
#define DIRECT_START_LIMIT 500
/* How long a stop waits to hear whether the start got anywhere. If it did not, the stop would not either. */
#define START_NEWS_LIMIT SECOND
#define VERDICT_LIMIT 256

struct exec_call {
    struct call call;
    struct kube_exec *exec;
    struct command command; /* the handler's */
    struct command variables;
    struct buffer input, verdict;
    char *container, *id, *old;
    enum wrapper_mode mode;
    instant stop_began_at, give_up_at;
    duration stop_grace;
    struct timer stop_delay, stop_limit;
    char *loss; /* why a run that cannot be attached to is being stopped */
    bool direct, keep, verdict_complete;
    bool heard; /* the latest exec has printed something */
};

static void on_under_way(struct exec_call *exec)
{
    call_note_recorded(&exec->call);
    if (exec->mode == WRAPPER_START)
        call_start_timeout(&exec->call, 0);
    if (timer_active(&exec->stop_delay))
        timer_start(&exec->stop_delay, 0);
}

static void on_output(void *context, enum kube_exec_stream stream, struct slice bytes)
{
    struct exec_call *exec = context;
    admission_end_start(&exec->call.admission);
    exec->heard = true;
    if (stream == KUBE_EXEC_STDOUT && !exec->direct && !exec->verdict_complete) {
        if (!exec->verdict.length && *bytes.data == '\n') {
            on_under_way(exec);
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
    output_append(stream == KUBE_EXEC_STDOUT ? &exec->call.output : &exec->call.errors, bytes);
}

static void finish_exited(struct call *call, int code)
{
    struct error cause;
    error_set(&cause, "the handler exited with code %d", code);
    call_finish(call, (struct call_result){.outcome = code ? CALL_FAILED : CALL_SUCCEEDED,
                                           .message = code ? cause.message : NULL,
                                           .exited = true,
                                           .exit_code = code});
}

static void finish_lost(struct call *call, const char *why, bool may_still_run)
{
    struct error cause;
    error_set(&cause, "the exec was lost: %s", why);
    call_finish(call,
                (struct call_result){.outcome = CALL_LOST, .message = cause.message, .may_still_run = may_still_run});
}

static void finish_halted(struct exec_call *exec, bool may_still_run)
{
    if (exec->loss)
        finish_lost(&exec->call, exec->loss, may_still_run);
    else
        call_finish_stopped(&exec->call, may_still_run);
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
    return clock_monotonic(exec->call.runtime->process) - exec->stop_began_at < kubelet_patience(&exec->call);
}

static void not_started(struct exec_call *exec, duration patience, const char *why)
{
    struct error cause;
    bool missing = strstr(why, "executable file not found") || strstr(why, "no such file or directory");
    error_set(&cause, "cannot start the handler%s: %s",
              missing && !exec->direct ? " (an image without sh needs `direct: true`)" : "", why);
    call_not_started(&exec->call, missing ? 0 : patience, cause.message);
}

static void begin_stop(struct exec_call *exec)
{
    timer_stop(&exec->stop_delay);
    kube_exec_cancel(exec->exec);
    exec->exec = NULL;
    exec->mode = WRAPPER_STOP;
    call_step(&exec->call);
}

/* An exec ended without a verdict, while the command may be running. */
static void on_interrupted(struct exec_call *exec, const char *why)
{
    struct call *call = &exec->call;
    instant now = clock_monotonic(exec->call.runtime->process);
    if (exec->mode == WRAPPER_STOP) {
        call_pause(call, 0);
    } else if (call->stopping) {
        exec->mode = WRAPPER_ATTACH; /* the stop is about to begin */
    } else if (!exec->keep) {
        exec->loss = text_copy(why);
        call_note_stopping(call);
        begin_stop(exec);
    } else {
        /* A try that lasted a minute had attached successfully. So the time to give up counts anew from here. */
        if (!exec->give_up_at || now - call->tried_at > MINUTE)
            exec->give_up_at = now + ATTACH_PATIENCE;
        exec->mode = WRAPPER_ATTACH;
        if (now < exec->give_up_at)
            call_pause(call, 0);
        else
            finish_lost(call, why, true);
    }
}

static void on_report(struct exec_call *exec, struct wrapper_report report)
{
    struct call *call = &exec->call;
    if (report.verdict == WRAPPER_EXITED) {
        finish_exited(call, report.exit_code);
    } else if (exec->mode == WRAPPER_STOP || report.verdict == WRAPPER_EXPIRED || report.verdict == WRAPPER_STOPPED) {
        finish_halted(exec, false);
    } else if (report.verdict == WRAPPER_REFUSED && exec->mode == WRAPPER_START) {
        not_started(exec, 0, report.cause);
    } else {
        finish_lost(call, report.cause, false);
    }
}

static void on_done(void *context, const struct kube_exec_result *result)
{
    struct exec_call *exec = context;
    struct wrapper_report report = wrapper_parse(buffer_slice(&exec->verdict).data);
    bool exited = result->outcome == KUBE_EXEC_EXITED;
    exec->exec = NULL;
    admission_end_start(&exec->call.admission);
    if (result->kubelet_unreachable && exec->mode == WRAPPER_STOP && stop_waits_for_kubelet(exec))
        timer_start(&exec->stop_limit, STOP_PATIENCE + exec->stop_grace);
    if (result->outcome == KUBE_EXEC_NOT_STARTED && exec->mode == WRAPPER_START)
        not_started(exec, result->kubelet_unreachable ? kubelet_patience(&exec->call) : exec->call.patience,
                    result->message);
    else if (exec->direct && exited)
        finish_exited(&exec->call, result->exit_code);
    else if (exec->direct)
        finish_lost(&exec->call, result->message, true);
    else if (exited && result->exit_code == 0 && exec->verdict_complete && report.verdict != WRAPPER_SILENT)
        on_report(exec, report);
    else
        on_interrupted(exec, exited ? "its shell ended without a result" : result->message);
}

static void add_all(struct command *command, const struct command *more)
{
    for (size_t i = 0; i < more->count; i++)
        command_add(command, more->words[i]);
}

static struct command wrapped_command(const struct exec_call *exec)
{
    const struct call *call = &exec->call;
    const char *old = exec->mode == WRAPPER_START ? exec->old : NULL;
    struct command command = wrapper_command(
        exec->mode, &(struct wrapper_run){call->pod->object.uid, exec->id, exec->keep, old, exec->stop_grace});
    if (exec->mode != WRAPPER_START)
        return command;
    /* The wrapper's timeout is for when no controller is there. It sends one byte too many, to show cut output. */
    command_add(&command, log_number(call->timeout / SECOND + 2).text);
    command_add(&command, log_number((int64_t)call->output.limit + 1).text);
    command_add(&command, log_number((int64_t)call->errors.limit + 1).text);
    command_add(&command, log_number((int64_t)exec->input.length).text);
    add_all(&command, &exec->variables);
    command_add(&command, "--");
    add_all(&command, &exec->command);
    return command;
}

static void step(struct call *call)
{
    struct exec_call *exec = (struct exec_call *)call;
    AUTO_COMMAND struct command wrapped = exec->direct ? (struct command){0} : wrapped_command(exec);
    output_clear(&call->output);
    output_clear(&call->errors);
    buffer_free(&exec->verdict);
    exec->verdict_complete = exec->heard = false;
    admission_limit_start(&call->admission, exec->direct ? DIRECT_START_LIMIT : START_LIMIT);
    /* This bounds a start that hangs. The wrapper's first line starts the timeout again. */
    if (exec->mode == WRAPPER_START)
        call_start_timeout(call, exec->direct ? 0 : MIN(kubelet_patience(call), KUBELET_DIAL_LIMIT));
    if (exec->mode == WRAPPER_STOP && !exec->stop_began_at) {
        exec->stop_began_at = call->tried_at;
        timer_start(&exec->stop_limit, STOP_PATIENCE + exec->stop_grace);
    }
    struct kube_exec_request request = {
        .namespace = call->pod->object.namespace,
        .pod = call->pod->object.name,
        .container = exec->container,
        .command = (const char *const *)(exec->direct ? exec->command.words : wrapped.words),
        .input = exec->mode == WRAPPER_START ? buffer_slice(&exec->input) : slice_of(NULL),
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
    return exec->exec || exec->mode != WRAPPER_START;
}

static void on_stop_overdue(struct timer *timer)
{
    struct exec_call *exec = container_of(timer, struct exec_call, stop_limit);
    /* Past the timeout, the wrapper has stopped the command by itself. */
    bool may_still_run = exec->call.cancelled || exec->loss;
    if (may_still_run && exec->exec && !exec->heard && stop_waits_for_kubelet(exec))
        timer_start(timer, STOP_PATIENCE + exec->stop_grace);
    else
        finish_halted(exec, may_still_run);
}

static void on_stop_delay(struct timer *timer)
{
    begin_stop(container_of(timer, struct exec_call, stop_delay));
}

static void stop(struct call *call)
{
    struct exec_call *exec = (struct exec_call *)call;
    if (exec->direct)
        call_finish_stopped(call, true);
    else if (exec->mode == WRAPPER_START && !call->recorded)
        timer_start(&exec->stop_delay, START_NEWS_LIMIT);
    else
        begin_stop(exec);
}

static void destroy(struct call *call)
{
    struct exec_call *exec = (struct exec_call *)call;
    kube_exec_cancel(exec->exec);
    timer_stop(&exec->stop_delay);
    timer_stop(&exec->stop_limit);
    command_free(&exec->command);
    command_free(&exec->variables);
    buffer_free(&exec->input);
    buffer_free(&exec->verdict);
    free(exec->container);
    free(exec->id);
    free(exec->old);
    free(exec->loss);
}

static const char *expand(const char *word, const struct fact facts[FACT_COUNT])
{
    for (const struct fact *fact = facts; text_has_prefix(word, "$(") && fact < facts + FACT_COUNT; fact++) {
        if (text_has_prefix(word + 2, fact->variable) && text_equal(word + 2 + strlen(fact->variable), ")"))
            return fact->value ? fact->value : "";
    }
    return word;
}

static void prepare_start(struct exec_call *exec, struct exec_cleanup *cleanup, const struct call_request *request)
{
    struct fact facts[FACT_COUNT];
    call_list_facts(request, facts);
    for (const struct fact *fact = facts; fact < facts + FACT_COUNT; fact++) {
        AUTO_FREE char *variable = fact->value ? text_format("%s=%s", fact->variable, fact->value) : NULL;
        if (variable)
            command_add(&exec->variables, variable);
    }
    for (char *const *word = request->handler->command; *word; word++)
        command_add(&exec->command, expand(*word, facts));
    for (char *const *word = request->args; word && *word; word++)
        command_add(&exec->command, *word);
    buffer_append(&exec->input, request->payload.data, request->payload.length);
    if (exec->keep && !exec->direct)
        exec->old = exec_cleanup_take(cleanup, request->pod, exec->container);
}

struct call *exec_call_new(struct process *process, struct exec_cleanup *cleanup, const struct call_request *request,
                           bool attach)
{
    static const struct call_protocol protocol = {step, stop, may_have_started, destroy};
    struct exec_call *exec = memory_new(struct exec_call);
    exec->call.protocol = &protocol;
    timer_init(&exec->stop_delay, process, on_stop_delay);
    timer_init(&exec->stop_limit, process, on_stop_overdue);
    exec->container = text_copy(request->handler->container);
    exec->direct = request->handler->direct;
    exec->stop_grace = request->handler->stop_grace;
    exec->keep = request->trace.id != NULL;
    exec->id = exec->keep ? text_copy(request->trace.id) : text_format("%016" PRIx64, random_number(process));
    exec->mode = attach ? WRAPPER_ATTACH : WRAPPER_START;
    if (!attach)
        prepare_start(exec, cleanup, request);
    return &exec->call;
}
