/* Starts, attaches to and stops one run by requests to the agent, and judges what that answers. */
#include "controller/handler/agent_call.h"

#include "base/text.h"
#include "controller/handler/agent_answer.h"
#include "controller/handler/agent_request.h"
#include "controller/handler/exec_run.h"

/* How long a request counts as starting without an answer. */
#define START_LIMIT SECOND
/* The agent's own timeout is for when no controller is there, so it ends this much later. */
#define TIMEOUT_MARGIN SECOND
/* How long an agent may refuse in a running pod. The cache takes a few seconds to show that a container has stopped. */
#define REFUSAL_PATIENCE (10 * SECOND)
#define REFUSAL "the sandbox's agent refuses connections, as it does when the sandbox's code has killed it"

struct agent_call {
    struct exec_run run;
    struct pod_request *request;
    struct agent_answer answer;
    char *path;
    struct buffer body; /* of a start that is in flight */
    struct slice body_bytes;
    struct timer no_credential;
    instant refused_since;
    bool heard; /* the request in flight has the head of its answer */
};

static void on_sending(void *context)
{
    struct agent_call *agent = context;
    /* This bounds a start that hangs. The head of the answer starts the timeout again. */
    if (agent->run.stage == EXEC_START)
        call_start_timeout(&agent->run.call, 0);
}

static bool on_receive(void *context, int status, struct slice bytes)
{
    struct agent_call *agent = context;
    if (!agent->heard) {
        agent->heard = true;
        buffer_free(&agent->body);
        admission_end_start(&agent->run.call.admission);
        if (status == 200)
            exec_run_under_way(&agent->run);
    }
    return agent_answer_read(&agent->answer, status, bytes);
}

/* The step has certainly done nothing. */
static void on_no_effect(struct agent_call *agent, duration patience, const char *why)
{
    struct error cause;
    error_set(&cause, "cannot start the handler: %s", why);
    if (agent->run.stage == EXEC_START)
        call_not_started(&agent->run.call, patience, cause.message);
    else
        exec_run_interrupted(&agent->run, why);
}

static void on_no_credential(struct timer *timer)
{
    struct agent_call *agent = container_of(timer, struct agent_call, no_credential);
    struct call *call = &agent->run.call;
    admission_end_start(&call->admission);
    on_no_effect(agent, MIN(call->timeout, CALL_START_PATIENCE),
                 "the controller does not have the Secret that this sandbox was made with");
}

/* Nothing can stop the command or tell of it. */
static void give_up(struct agent_call *agent, const char *why)
{
    if (agent->run.stage == EXEC_STOP)
        exec_run_halted(&agent->run, true);
    else
        exec_run_lost(&agent->run, why, true);
}

/* A container that has stopped comes back with a new agent, and with nothing of the run. So that is worth a wait. */
static void on_refused(struct agent_call *agent)
{
    const struct call *call = &agent->run.call;
    const struct pod *pod = informer_get(call->runtime->caches.pods, call->pod->object.key);
    if (!agent->refused_since || !pod || !pod->running)
        agent->refused_since = call->tried_at;
    if (agent->run.stage != EXEC_START && call->tried_at - agent->refused_since >= REFUSAL_PATIENCE)
        give_up(agent, REFUSAL);
    else
        on_no_effect(agent, call->patience, REFUSAL);
}

static void on_report(struct agent_call *agent, const struct agent_report *report)
{
    struct exec_run *run = &agent->run;
    if (report->verdict == AGENT_RUN_EXITED)
        exec_run_exited(run, report->exit_code);
    else if (report->verdict == AGENT_RUN_FORGOTTEN)
        give_up(agent, "the sandbox's agent was restarted, and has no record of the run");
    else if (report->verdict == AGENT_RUN_UNKNOWN && run->stage != EXEC_STOP)
        exec_run_lost(run, "the container has no result of the run: it restarted, or the run never began", false);
    else
        exec_run_halted(run, false);
}

static void on_response(void *context, const struct pod_response *response)
{
    struct agent_call *agent = context;
    struct call *call = &agent->run.call;
    struct error cause;
    agent->request = NULL;
    admission_end_start(&call->admission);
    if (response->refused && response->outcome == POD_NOT_SENT) {
        on_refused(agent);
        return;
    }
    agent->refused_since = 0;
    if (response->outcome == POD_NOT_SENT) {
        error_set(&cause, "cannot reach the sandbox's agent: %s", response->message);
        on_no_effect(agent, call->patience, cause.message);
    } else if (response->outcome == POD_BROKE_OFF) {
        error_set(&cause, "the sandbox's agent broke off: %s", response->message);
        exec_run_interrupted(&agent->run, cause.message);
    } else if (response->status != 200) {
        error_set(&cause, "the sandbox's agent answered with status %d: %s", response->status, agent->answer.line);
        /* Only an agent that is short of something may answer otherwise next time. */
        on_no_effect(agent, response->status == 429 ? call->patience : 0, cause.message);
    } else if (agent_answer_is_whole(&agent->answer)) {
        on_report(agent, &agent->answer.report);
    } else {
        output_clear(&call->output);
        output_clear(&call->errors);
        give_up(agent, "the answer of the sandbox's agent is malformed");
    }
}

static void write_start(struct agent_call *agent)
{
    const struct exec_run *run = &agent->run;
    const struct agent_order order = {
        .command = run->command.words,
        .variables = run->variables.words,
        .timeout = run->call.timeout + TIMEOUT_MARGIN,
        .stop_grace = run->stop_grace,
        .limits = {agent_answer_limit(&run->call.output), agent_answer_limit(&run->call.errors)},
        .keep = run->keep,
    };
    agent_order_encode(&agent->body, &order);
    buffer_append_slice(&agent->body, buffer_slice(&run->input));
    agent->body_bytes = buffer_slice(&agent->body);
}

static void step(struct call *call)
{
    static const char *const methods[] = {[EXEC_START] = "PUT", [EXEC_ATTACH] = "GET", [EXEC_STOP] = "POST"};
    struct agent_call *agent = (struct agent_call *)call;
    bool start = agent->run.stage == EXEC_START;
    exec_run_begin_step(&agent->run);
    agent->answer = (struct agent_answer){.streams = {&call->output, &call->errors}};
    agent->heard = false;
    buffer_free(&agent->body);
    if (start)
        write_start(agent);
    if (!agent->path)
        agent->path = text_format(AGENT_RUNS_PATH "%s", agent->run.id);
    const struct pod_request_options options = {
        .method = methods[agent->run.stage],
        .path = agent->path,
        .payload = start ? &agent->body_bytes : NULL,
        .sending = on_sending,
        .receive = on_receive,
    };
    admission_limit_start(&call->admission, START_LIMIT);
    agent->request =
        agent_request_start(call->runtime, call->pod, start ? agent->run.old : NULL, options, on_response, agent);
    if (!agent->request)
        timer_start(&agent->no_credential, 0);
}

static bool may_have_started(const struct call *call)
{
    const struct agent_call *agent = (const struct agent_call *)call;
    return agent->run.stage != EXEC_START || (agent->request && pod_request_was_sent(agent->request));
}

/* An agent that does not answer may be dead or frozen, and then it enforces no timeout either. */
static void on_stop_overdue(struct exec_run *run)
{
    exec_run_halted(run, true);
}

static void drop(struct exec_run *run)
{
    struct agent_call *agent = (struct agent_call *)run;
    pod_request_cancel(agent->request);
    agent->request = NULL;
    timer_stop(&agent->no_credential);
    buffer_free(&agent->body);
    text_replace(&agent->path, NULL);
}

struct call *agent_call_new(struct process *process, struct exec_cleanup *cleanup, const struct call_request *request,
                            bool attach)
{
    static const struct call_protocol protocol = {step, exec_run_stop, may_have_started, exec_run_destroy,
                                                  HANDLER_HTTP};
    static const struct exec_transport transport = {drop, on_stop_overdue};
    struct agent_call *agent = memory_new(struct agent_call);
    timer_init(&agent->no_credential, process, on_no_credential);
    exec_run_init(&agent->run, &protocol, &transport, process, cleanup, request, attach);
    return &agent->run.call;
}
