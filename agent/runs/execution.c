/* One command from its start to its verdict. */
#include "agent/runs/execution.h"

#include "agent/runs/family.h"
#include "base/text.h"

#include <errno.h>
#include <signal.h>

/* No event tells that a grandchild has gone, so a stop looks, and ever less often. */
#define SHORTEST_PAUSE 5
#define LONGEST_PAUSE 250

struct execution {
    struct process *process;
    struct child *child; /* NULL if the program could not be run */
    struct spool *streams;
    execution_callback *ended;
    void *context;
    char *variable;
    struct timer timeout, look, finish;
    duration stop_grace;
    instant stop_began_at;
    enum agent_verdict verdict;
    int exit_code;
    bool stopping; /* some of its processes may be left */
    bool child_ended;
};

static struct family family_of(const struct execution *execution)
{
    return (struct family){child_pid(execution->child), execution->variable};
}

static void on_finish(struct timer *timer)
{
    struct execution *execution = container_of(timer, struct execution, finish);
    int failure = execution->streams[AGENT_STDOUT].failure ?: execution->streams[AGENT_STDERR].failure;
    if (failure) {
        AUTO_FREE char *note =
            text_format("berth: output is lost, because it could not be kept: %s\n", strerror(failure));
        if (execution->streams[AGENT_STDERR].failure)
            spool_clear(&execution->streams[AGENT_STDERR]);
        spool_append(&execution->streams[AGENT_STDERR], slice_of(note));
    }
    execution->ended(execution->context, execution->verdict, execution->exit_code);
}

static void on_look(struct timer *timer)
{
    struct execution *execution = container_of(timer, struct execution, look);
    const struct family family = family_of(execution);
    duration passed = clock_monotonic(execution->process) - execution->stop_began_at;
    duration pause = MIN(MAX(passed / 4, SHORTEST_PAUSE), LONGEST_PAUSE);
    if (passed >= execution->stop_grace)
        family_signal(&family, SIGKILL);
    else
        pause = MIN(pause, execution->stop_grace - passed);
    if (!child_exited(execution->child) || family_is_alive(&family)) {
        timer_start(timer, pause);
        return;
    }
    /* A look can miss a process that forks and exits meanwhile, and one whose first thread has ended. */
    family_signal(&family, SIGKILL);
    execution->stopping = false;
    child_await_pipes(execution->child, false);
    if (execution->child_ended)
        timer_start(&execution->finish, 0);
}

static void begin_stop(struct execution *execution, enum agent_verdict verdict)
{
    if (!execution->child || child_exited(execution->child) || execution->stopping)
        return;
    const struct family family = family_of(execution);
    execution->stopping = true;
    execution->verdict = verdict;
    execution->stop_began_at = clock_monotonic(execution->process);
    child_await_pipes(execution->child, true);
    family_signal(&family, SIGTERM);
    timer_start(&execution->look, MIN(SHORTEST_PAUSE, execution->stop_grace));
}

void execution_stop(struct execution *execution)
{
    begin_stop(execution, AGENT_RUN_STOPPED);
}

static void on_timeout(struct timer *timer)
{
    begin_stop(container_of(timer, struct execution, timeout), AGENT_RUN_EXPIRED);
}

static void on_output(void *context, enum child_channel channel, struct slice bytes)
{
    struct execution *execution = context;
    spool_append(&execution->streams[channel == CHILD_STDOUT ? AGENT_STDOUT : AGENT_STDERR], bytes);
}

static void on_child_ended(void *context, int wait_status)
{
    struct execution *execution = context;
    execution->child_ended = true;
    execution->exit_code = spawn_exit_code(wait_status);
    timer_start(execution->stopping ? &execution->look : &execution->finish, 0);
}

/* Returns 0, or the errno. */
static int start_child(struct execution *execution, const struct execution_host *host,
                       const struct execution_request *request, struct error *error)
{
    const struct container *container = host->user->container;
    AUTO_ENVIRONMENT struct environment environment = {0};
    for (size_t i = 0; i < container->environment.count; i++)
        environment_put(&environment, container->environment.entries[i]);
    for (char *const *variable = request->order->variables; *variable; variable++)
        environment_put(&environment, *variable);
    environment_put(&environment, execution->variable);
    /* A file, because a pipe would hand the command a part of its payload if the agent were killed. */
    int payload = spool_descriptor(request->payload);
    const struct child_options options = {
        .program = {(const char *const *)request->order->command, &environment, container->directory, host->user},
        .input_file = payload >= 0 ? &payload : NULL,
        .output = on_output,
        .ended = on_child_ended,
        .context = execution,
    };
    execution->child = child_start(host->children, &options, error);
    return execution->child ? 0 : errno;
}

struct execution *execution_start(const struct execution_host *host, const struct execution_request *request,
                                  struct error *error)
{
    struct execution *execution = memory_new(struct execution);
    *execution = (struct execution){
        .process = host->process,
        .streams = request->streams,
        .ended = request->ended,
        .context = request->context,
        .variable = text_format(AGENT_RUN_VARIABLE "=%s", request->id),
        .stop_grace = request->order->stop_grace,
        .verdict = AGENT_RUN_EXITED,
    };
    timer_init(&execution->timeout, host->process, on_timeout);
    timer_init(&execution->look, host->process, on_look);
    timer_init(&execution->finish, host->process, on_finish);
    struct error cause;
    int failure = start_child(execution, host, request, &cause);
    if (spawn_ran_out(failure)) {
        *error = cause;
        execution_free(execution);
        return NULL;
    }
    if (execution->child) {
        timer_start(&execution->timeout, request->order->timeout);
        return execution;
    }
    AUTO_FREE char *note = text_format("berth: %s\n", cause.message);
    spool_append(&execution->streams[AGENT_STDERR], slice_of(note));
    execution->exit_code = failure == ENOENT || failure == ENOTDIR ? 127 : 126;
    timer_start(&execution->finish, 0);
    return execution;
}

void execution_free(struct execution *execution)
{
    if (!execution)
        return;
    child_free(execution->child);
    timer_stop(&execution->timeout);
    timer_stop(&execution->look);
    timer_stop(&execution->finish);
    free(execution->variable);
    free(execution);
}
