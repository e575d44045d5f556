/* Follows one run of an exec handler through its start, attaches and stop, whatever carries them. */
#include "controller/handler/exec_run.h"

#include "base/random.h"
#include "base/text.h"

#include <inttypes.h>

/* How long attaches may keep failing before a run is given up: long enough for a kubelet to restart. */
#define ATTACH_PATIENCE (2 * MINUTE)
#define STOP_PATIENCE (10 * SECOND)
/* How long a stop waits to hear whether the start got anywhere. If it did not, the stop would not either. */
#define START_NEWS_LIMIT SECOND

void exec_run_under_way(struct exec_run *run)
{
    call_note_recorded(&run->call);
    if (run->stage == EXEC_START)
        call_start_timeout(&run->call, 0);
    if (timer_active(&run->stop_delay))
        timer_start(&run->stop_delay, 0);
}

void exec_run_exited(struct exec_run *run, int code)
{
    struct error cause;
    error_set(&cause, "the handler exited with code %d", code);
    call_finish(&run->call, (struct call_result){.outcome = code ? CALL_FAILED : CALL_SUCCEEDED,
                                                 .message = code ? cause.message : NULL,
                                                 .exited = true,
                                                 .exit_code = code});
}

void exec_run_lost(struct exec_run *run, const char *why, bool may_still_run)
{
    struct error cause;
    error_set(&cause, "the exec was lost: %s", why);
    call_finish(&run->call,
                (struct call_result){.outcome = CALL_LOST, .message = cause.message, .may_still_run = may_still_run});
}

void exec_run_halted(struct exec_run *run, bool may_still_run)
{
    if (run->loss)
        exec_run_lost(run, run->loss, may_still_run);
    else
        call_finish_stopped(&run->call, may_still_run);
}

static void begin_stop(struct exec_run *run)
{
    timer_stop(&run->stop_delay);
    run->transport->drop(run);
    run->stage = EXEC_STOP;
    call_step(&run->call);
}

void exec_run_interrupted(struct exec_run *run, const char *why)
{
    struct call *call = &run->call;
    instant now = clock_monotonic(run->call.runtime->process);
    if (run->stage == EXEC_STOP) {
        call_pause(call, 0);
    } else if (call->stopping) {
        run->stage = EXEC_ATTACH; /* the stop is about to begin */
    } else if (!run->keep) {
        run->loss = text_copy(why);
        call_note_stopping(call);
        begin_stop(run);
    } else {
        /* A try that lasted a minute had attached successfully. So the time to give up counts anew from here. */
        if (!run->give_up_at || now - call->tried_at > MINUTE)
            run->give_up_at = now + ATTACH_PATIENCE;
        run->stage = EXEC_ATTACH;
        if (now < run->give_up_at)
            call_pause(call, 0);
        else
            exec_run_lost(run, why, true);
    }
}

void exec_run_extend_stop(struct exec_run *run)
{
    timer_start(&run->stop_limit, STOP_PATIENCE + run->stop_grace);
}

void exec_run_begin_step(struct exec_run *run)
{
    output_clear(&run->call.output);
    output_clear(&run->call.errors);
    if (run->stage == EXEC_STOP && !run->stop_began_at) {
        run->stop_began_at = run->call.tried_at;
        exec_run_extend_stop(run);
    }
}

static void on_stop_overdue(struct timer *timer)
{
    struct exec_run *run = container_of(timer, struct exec_run, stop_limit);
    run->transport->stop_overdue(run);
}

static void on_stop_delay(struct timer *timer)
{
    begin_stop(container_of(timer, struct exec_run, stop_delay));
}

void exec_run_stop(struct call *call)
{
    struct exec_run *run = (struct exec_run *)call;
    if (run->stage == EXEC_START && !call->recorded)
        timer_start(&run->stop_delay, START_NEWS_LIMIT);
    else
        begin_stop(run);
}

void exec_run_destroy(struct call *call)
{
    struct exec_run *run = (struct exec_run *)call;
    run->transport->drop(run);
    timer_stop(&run->stop_delay);
    timer_stop(&run->stop_limit);
    command_free(&run->command);
    command_free(&run->variables);
    buffer_free(&run->input);
    free(run->container);
    free(run->id);
    free(run->old);
    free(run->loss);
}

static const char *expand(const char *word, const struct fact facts[FACT_COUNT])
{
    for (const struct fact *fact = facts; text_has_prefix(word, "$(") && fact < facts + FACT_COUNT; fact++) {
        if (text_has_prefix(word + 2, fact->variable) && text_equal(word + 2 + strlen(fact->variable), ")"))
            return fact->value ? fact->value : "";
    }
    return word;
}

static void prepare_start(struct exec_run *run, struct exec_cleanup *cleanup, const struct call_request *request)
{
    struct fact facts[FACT_COUNT];
    call_list_facts(request, facts);
    for (const struct fact *fact = facts; fact < facts + FACT_COUNT; fact++) {
        AUTO_FREE char *variable = fact->value ? text_format("%s=%s", fact->variable, fact->value) : NULL;
        if (variable)
            command_add(&run->variables, variable);
    }
    for (char *const *word = request->handler->command; *word; word++)
        command_add(&run->command, expand(*word, facts));
    for (char *const *word = request->args; word && *word; word++)
        command_add(&run->command, *word);
    buffer_append(&run->input, request->payload.data, request->payload.length);
    if (run->keep)
        run->old = exec_cleanup_take(cleanup, request->pod, run->container);
}

void exec_run_init(struct exec_run *run, const struct call_protocol *protocol, const struct exec_transport *transport,
                   struct process *process, struct exec_cleanup *cleanup, const struct call_request *request,
                   bool attach)
{
    run->call.protocol = protocol;
    run->transport = transport;
    timer_init(&run->stop_delay, process, on_stop_delay);
    timer_init(&run->stop_limit, process, on_stop_overdue);
    run->container = text_copy(request->handler->container);
    run->stop_grace = request->handler->stop_grace;
    run->keep = request->trace.id != NULL;
    run->id = run->keep ? text_copy(request->trace.id) : text_format("%016" PRIx64, random_number(process));
    run->stage = attach ? EXEC_ATTACH : EXEC_START;
    if (!attach)
        prepare_start(run, cleanup, request);
}
