/* What all calls have in common: admission, timeouts, pauses between tries, and the result. */
#include "base/metrics.h"
#include "base/random.h"
#include "base/text.h"
#include "controller/handler/call_protocol.h"

#define FIRST_PAUSE 10
#define LONGEST_PAUSE SECOND

static const struct metric calls_total = {
    "berth_handler_calls_total", "Handler calls that ended, by kind and outcome.", METRIC_COUNTER, {"call", "outcome"}};
static const struct metric call_seconds = {
    "berth_handler_call_duration_seconds", "How long handler calls took.", METRIC_HISTOGRAM, {"call"}};

const char *call_outcome_reason(enum call_outcome outcome)
{
    static const char *const reasons[] = {
        [CALL_SUCCEEDED] = "Succeeded", [CALL_FAILED] = "HandlerFailed", [CALL_NOT_STARTED] = "NotStarted",
        [CALL_TIMED_OUT] = "TimedOut",  [CALL_LOST] = "OutcomeLost",     [CALL_CANCELLED] = "Cancelled",
    };
    return reasons[outcome];
}

static void set_number(struct fact *fact, const char *header, const char *variable, int64_t number, bool present)
{
    *fact = (struct fact){.header = header, .variable = variable};
    if (present) {
        fact->digits = log_number(number);
        fact->value = fact->digits.text;
    }
}

void call_list_facts(const struct call_request *request, struct fact facts[FACT_COUNT])
{
    const struct call_facts *known = &request->facts;
    *facts++ = (struct fact){"Berth-Call", "BERTH_CALL", known->call};
    *facts++ = (struct fact){"Berth-Key", "BERTH_KEY", known->key};
    *facts++ = (struct fact){"Berth-Instance-UID", "BERTH_INSTANCE_UID", request->pod->object.uid};
    *facts++ = (struct fact){"Berth-Task", "BERTH_TASK", known->task};
    *facts++ = (struct fact){"Berth-Job", "BERTH_JOB", known->job};
    *facts++ = (struct fact){"Berth-Step", "BERTH_STEP", known->step};
    set_number(facts++, "Berth-Epoch", "BERTH_EPOCH", known->epoch, known->epoch);
    set_number(facts++, "Berth-Attempt", "BERTH_ATTEMPT", known->attempt, known->attempt);
    set_number(facts++, "Berth-Serial", "BERTH_SERIAL", known->serial, known->serial);
    set_number(facts++, "Berth-Shard", "BERTH_SHARD", known->shard, known->shards);
    set_number(facts, "Berth-Shards", "BERTH_SHARDS", known->shards, known->shards);
}

void call_abandon(struct call *call)
{
    if (!call)
        return;
    call->protocol->destroy(call);
    admission_destroy(&call->admission);
    timer_stop(&call->next_step);
    timer_stop(&call->deadline);
    output_clear(&call->output);
    output_clear(&call->errors);
    object_release(call->pod);
    free(call);
}

void call_finish(struct call *call, struct call_result result)
{
    series_add(metric_series(call->runtime->process, &calls_total, call->kind, call_outcome_reason(result.outcome)), 1);
    series_observe(metric_series(call->runtime->process, &call_seconds, call->kind),
                   clock_seconds(call->runtime->process) - call->began);
    result.started = result.outcome != CALL_NOT_STARTED && !call->stopped_unstarted;
    result.output = &call->output;
    result.errors = &call->errors;
    call->callback(call->context, &result);
    call_abandon(call);
}

void call_finish_stopped(struct call *call, bool may_still_run)
{
    struct error cause;
    if (call->cancelled)
        error_set(&cause, "the call was cancelled");
    else
        error_set(&cause, "the handler did not finish within %s", duration_format(call->timeout).text);
    call_finish(call, (struct call_result){.outcome = call->cancelled ? CALL_CANCELLED : CALL_TIMED_OUT,
                                           .message = cause.message,
                                           .may_still_run = may_still_run});
}

void call_pause(struct call *call, duration shortest)
{
    duration pause = random_backoff(call->runtime->process, ++call->pauses, FIRST_PAUSE, LONGEST_PAUSE);
    timer_start(&call->next_step, MAX(pause, shortest));
}

void call_not_started(struct call *call, duration patience, const char *message)
{
    if (call->stopping || clock_monotonic(call->runtime->process) - call->first_tried_at >= patience ||
        !runtime_may_act(call->runtime)) {
        call_finish(call, (struct call_result){.outcome = CALL_NOT_STARTED, .message = message});
        return;
    }
    timer_stop(&call->deadline);
    call_pause(call, 0);
}

void call_start_timeout(struct call *call, duration shortest)
{
    if (!call->stopping)
        timer_start(&call->deadline, MAX(call->timeout, shortest));
}

static void on_admitted(struct admission *admission)
{
    struct call *call = container_of(admission, struct call, admission);
    call->tried_at = clock_monotonic(call->runtime->process);
    if (!call->first_tried_at) {
        call->first_tried_at = call->tried_at;
        call->began = clock_seconds(call->runtime->process);
    }
    call->protocol->step(call);
}

void call_step(struct call *call)
{
    admission_request(&call->admission, call->stopping);
}

static void on_next_step(struct timer *timer)
{
    call_step(container_of(timer, struct call, next_step));
}

static void begin_stopping(struct call *call)
{
    call->stopping = true;
    timer_stop(&call->next_step);
    admission_end_start(&call->admission);
}

/* Runs at the timeout, or after a cancel. A call that has not started has no timeout, so it was cancelled. */
static void on_deadline(struct timer *timer)
{
    struct call *call = container_of(timer, struct call, deadline);
    begin_stopping(call);
    call->pauses = 0;
    call->stopped_unstarted = !call_may_have_started(call);
    if (call->stopped_unstarted)
        call_finish_stopped(call, false);
    else
        call->protocol->stop(call);
}

void call_cancel(struct call *call)
{
    if (call->stopping)
        return;
    call->cancelled = true;
    begin_stopping(call);
    timer_start(&call->deadline, 0);
}

bool call_may_have_started(const struct call *call)
{
    return call->protocol->may_have_started(call);
}

bool call_is_recorded(const struct call *call)
{
    return call->recorded;
}

void call_note_recorded(struct call *call)
{
    call->recorded = true;
}

void call_note_stopping(struct call *call)
{
    call->stopping = true;
    timer_stop(&call->deadline);
}

void call_begin(struct call *call, const struct runtime *runtime, struct call_limits *limits,
                const struct call_request *request, bool attach, call_callback *callback, void *context)
{
    duration timeout = request->timeout ? request->timeout : request->handler->timeout;
    call->runtime = runtime;
    call->pod = object_retain(request->pod);
    call->kind = request->facts.call;
    call->callback = callback;
    call->context = context;
    call->recorded = attach;
    call->timeout = timeout ? timeout : CALL_DEFAULT_TIMEOUT;
    call->patience = MIN(request->patience, call->timeout);
    call->began = clock_seconds(runtime->process);
    call->output.limit = request->output_limit ? request->output_limit : CALL_DEFAULT_OUTPUT_LIMIT;
    call->errors.limit = CALL_DEFAULT_OUTPUT_LIMIT;
    timer_init(&call->next_step, runtime->process, on_next_step);
    timer_init(&call->deadline, runtime->process, on_deadline);
    admission_init(&call->admission, limits, call->pod, call->protocol->admitted_as, call->kind, on_admitted);
    /* The call may have ended in time while no leader watched. So an attach always gets time to read the result. */
    if (attach)
        timer_start(&call->deadline, MAX(call->timeout - request->trace.elapsed, 2 * SECOND));
    call_step(call);
}

static void add_output(cJSON *json, const char *name, const char *flag, const struct output *output)
{
    bool truncated;
    AUTO_FREE char *text = output_text(output, CALL_DEFAULT_OUTPUT_LIMIT, &truncated);
    json_set_string(json, name, text);
    if (truncated)
        json_set(json, flag, cJSON_CreateTrue());
}

void call_describe(const struct call_result *result, cJSON *json)
{
    add_output(json, "result", "resultTruncated", result->output);
    if (result->exited || result->errors->total)
        add_output(json, "stderr", "stderrTruncated", result->errors);
    if (result->exited)
        json_set_integer(json, "exitCode", result->exit_code);
    if (result->http_status)
        json_set_integer(json, "httpStatus", result->http_status);
}
