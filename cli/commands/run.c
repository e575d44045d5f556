/* `run`: makes a Task, follows it to its end, and cancels it if the command gives up. */
#include "api/task.h"
#include "base/random.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/lookup.h"
#include "cli/commands/payload.h"
#include "cli/decide/key_steps.h"
#include "cli/decide/pool_verdict.h"
#include "cli/session/console.h"
#include "cli/session/follow.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#define CANCEL_PATIENCE (30 * SECOND)
#define CANCEL_PAUSE (SECOND / 2)
/* Reasons of a queued Task that only an edit of the Pool clears. */
#define MISFITS "UnknownPool,PoolRunsNoTasks,UnknownHandler,ArgsNotAllowed,KeyRequired,KeyNotAllowed"

struct task_run {
    struct session *session;
    const struct command_line *line;
    const char *name;
    struct error create_failure;
    bool seen; /* it is known to have been made */
    bool cancelled, deleted;
    cJSON *status; /* once it has finished */
};

static bool has_handler(const struct pool *pool, const char *name, struct error *error)
{
    if (pool_task_handler(pool, name))
        return true;
    error_set(error, "the pool %s has no handler \"%s\". It has", pool->object.name, name);
    for (size_t i = 0; i < pool->tasks.handler_count; i++)
        error_set(error, "%s%s %s", error->message, i ? "," : "", pool->tasks.handlers[i].name);
    return false;
}

static bool pool_takes(const struct pool *pool, const struct command_line *line, struct error *error)
{
    if (!pool->tasks.present)
        return error_set(error, "the Pool %s runs no Tasks, because it has no spec.tasks", line->pool);
    if (pool->keys.present != (line->key != NULL))
        return error_set(error,
                         line->key ? "the pool %s has no keys: leave out --key" : "the pool %s has keys: pass --key",
                         line->pool);
    if (!has_handler(pool, line->handler, error))
        return false;
    const struct handler *handler = pool_task_handler(pool, line->handler);
    if (*line->rest && !handler->allow_args)
        return error_set(error, "the handler %s takes no arguments, because it lacks allowArgs", handler->name);
    for (const char *const *argument = line->rest; *argument; argument++) {
        if (!utf8_valid(slice_of(*argument)))
            return error_set(error, "the argument \"%s\" is not UTF-8", *argument);
    }
    return true;
}

/* The controller makes a missing key as a request would, but that is never a sandbox. */
static bool key_can_run(struct session *session, const struct pool *pool, const char *key, struct error *error)
{
    AUTO_OBJECT const struct resource *resource = NULL;
    if (!key || (pool->keys.create_on_request && !pool->sandbox.present))
        return true;
    if (!lookup_key(session, pool, key, &resource, error))
        return false;
    return !resource || !sandbox_is_stopped(resource->sandbox) ||
           error_set(error, sandbox_has_ended(resource->sandbox)
                                ? "the sandbox has ended"
                                : "the sandbox is paused. `kubectl berth wake` resumes it");
}

static cJSON *task_json(const struct task_run *run, struct slice payload)
{
    const struct command_line *line = run->line;
    cJSON *body = object_new_json(&task_type, session_namespace(run->session), run->name);
    cJSON *spec = json_member(body, "spec");
    json_set_string(spec, "pool", line->pool);
    json_set_string(spec, "key", line->key);
    json_set_string(spec, "handler", line->handler);
    json_set_string(spec, "payload", payload.length ? payload.data : NULL);
    for (const char *const *argument = line->rest; *argument; argument++)
        cJSON_AddItemToArray(json_list(spec, "args"), cJSON_CreateString(*argument));
    return body;
}

/* Whether a queued Task has no prospect of starting. Then `words` has the cause. */
static bool is_stuck(const struct task_run *run, const char *reason, struct error *words)
{
    if (text_list_has(MISFITS, reason))
        return true;
    if (!text_list_has("NoInstance,KeyNotReady", reason))
        return false;
    struct error cause;
    AUTO_OBJECT const struct pool *pool = lookup_valid_pool(run->session, run->line->pool, &cause);
    AUTO_OBJECT const struct resource *resource =
        pool && run->line->key ? session_get(run->session, &resource_type,
                                             resource_name(run->line->pool, run->line->key).text, NULL, &cause)
                               : NULL;
    return (pool && pool_never_starts(pool, words)) || (resource && wake_is_futile(resource));
}

static enum follow_verdict judge(void *context, const void *object, const cJSON *json, struct error *words)
{
    struct task_run *run = context;
    const struct task *task = object;
    if (!task) {
        run->deleted = run->seen;
        error_set(words, "%s", run->seen ? "it was deleted before it finished" : run->create_failure.message);
        return FOLLOW_FAILED;
    }
    run->seen = true;
    const struct task_status *status = &task->status;
    if (task_finished(task)) {
        run->status = cJSON_Duplicate(json_at(json, "status"), true);
        return FOLLOW_DONE;
    }
    if (status->phase == TASK_RUNNING)
        error_set(words, "the Task %s runs on %s", task->object.name, status->instance ? status->instance : "a pod");
    else if (status->reason)
        error_set(words, "%s: %s", status->reason, status->message ? status->message : "");
    else
        error_set(words, "the Task %s is queued", task->object.name);
    bool stuck =
        !run->cancelled && status->phase == TASK_QUEUED && status->reason && is_stuck(run, status->reason, words);
    return stuck ? FOLLOW_FAILED : FOLLOW_WAIT;
}

/* Fails with errno set. */
static bool print_output(const cJSON *status)
{
    static const struct {
        const char *member, *truncated, *title;
        int descriptor;
    } streams[] = {{"result", "resultTruncated", "output", STDOUT_FILENO},
                   {"stderr", "stderrTruncated", "error output", STDERR_FILENO}};
    for (size_t i = 0; i < ARRAY_LENGTH(streams); i++) {
        if (json_is_true(json_at(status, streams[i].truncated)))
            console_note("warning: a Task keeps only the last 16 KiB of its %s", streams[i].title);
        if (!console_pass(streams[i].descriptor, slice_of(json_string(json_at(status, streams[i].member), ""))))
            return false;
    }
    return true;
}

/* Returns the Task's exit code. */
static int report_outcome(const char *name, const cJSON *status)
{
    if (task_phase_named(json_string(json_at(status, "phase"), NULL)) == TASK_SUCCEEDED)
        return EXIT_SUCCESS;
    console_note("error: the Task %s failed: %s: %s", name, json_string(json_at(status, "reason"), ""),
                 json_string(json_at(status, "message"), ""));
    int code = json_int(json_at(status, "exitCode"), 0);
    return code > 0 && code <= UCHAR_MAX ? code : EXIT_FAILURE;
}

static bool await_end(struct task_run *run, struct error *error)
{
    return follow_object(run->session, &(struct follow){&task_type, run->name, SECOND, judge, run}, error);
}

/* A create without an answer may still arrive. A Task that is cancelled from the start then holds its name. */
static enum kube_outcome send_cancel(const struct task_run *run, struct error *error)
{
    enum kube_outcome outcome = KUBE_ALREADY_EXISTS;
    AUTO_JSON cJSON *stand_in = run->seen ? NULL : task_json(run, SLICE(""));
    if (stand_in) {
        json_set(json_member(stand_in, "spec"), "cancel", cJSON_CreateTrue());
        outcome =
            session_send(run->session, (struct kube_request){KUBE_CREATE, &task_type, .body = stand_in}, NULL, error);
    }
    if (outcome == KUBE_OK || outcome == KUBE_UNAVAILABLE)
        return outcome;
    AUTO_JSON cJSON *patch = cJSON_CreateObject();
    json_set(json_member(patch, "spec"), "cancel", cJSON_CreateTrue());
    struct error cause;
    struct kube_request request = {KUBE_MERGE_PATCH, &task_type, .name = run->name, .body = patch};
    enum kube_outcome patched = session_send(run->session, request, NULL, &cause);
    /* If there is none to cancel, what counts is why its name could not be taken. */
    if (patched != KUBE_OK && (patched != KUBE_NOT_FOUND || outcome == KUBE_ALREADY_EXISTS))
        *error = cause;
    return patched;
}

/* Nobody waits for the Task any more, so it must not run later. A further signal ends this too. */
static void cancel(struct task_run *run)
{
    struct session *session = run->session;
    struct error error;
    enum kube_outcome outcome;
    session_set_timeout(session, CANCEL_PATIENCE);
    console_note("cancelling the Task %s", run->name);
    while ((outcome = send_cancel(run, &error)) == KUBE_UNAVAILABLE && session_time_left(session) &&
           !session_signal(session))
        session_wait(session, &(bool){false}, CANCEL_PAUSE);
    run->cancelled = outcome == KUBE_OK;
    if (outcome == KUBE_NOT_FOUND && run->seen)
        console_note("the Task %s has been deleted", run->name);
    else if (!run->cancelled)
        console_note("error: the Task %s was not cancelled, and may still run: %s", run->name, error.message);
    else if (!await_end(run, &error))
        console_note("the Task %s is cancelled, but has not stopped yet", run->name);
}

int command_run(struct session *session, const struct command_line *line)
{
    struct error error;
    AUTO_BUFFER struct buffer payload = {0};
    AUTO_OBJECT const struct pool *pool = lookup_valid_pool(session, line->pool, &error);
    if (!pool || !pool_takes(pool, line, &error) || !key_can_run(session, pool, line->key, &error) ||
        !payload_read(session, &payload, &error))
        return console_fail(&error);
    /* The name is made here, so that a request that is repeated makes no second Task. */
    AUTO_FREE char *name = text_format("%.50s-%012llx", line->pool,
                                       (unsigned long long)random_number(loop_process(session_loop(session))) >> 16);
    struct task_run run = {session, line, name};
    AUTO_JSON cJSON *body = task_json(&run, buffer_slice(&payload));
    session_catch_signals(session);
    enum creation creation = session_create(session, &task_type, body, &run.create_failure);
    if (creation == CREATION_FAILED)
        return console_fail(&run.create_failure);
    run.seen = creation == CREATION_MADE;
    int gave_up = 0;
    if (session_signal(session) || !await_end(&run, &error)) {
        gave_up = session_signal(session) ? 128 + session_signal(session) : EXIT_FAILURE;
        if (!session_signal(session))
            console_note("error: the Task %s: %s", name, error.message);
        if (!run.deleted)
            cancel(&run);
    }
    AUTO_JSON cJSON *status = run.status;
    if (!print_output(status))
        return console_fail_output(errno);
    if (gave_up && status && !json_is(json_at(status, "reason"), "Cancelled"))
        console_note("the Task %s had finished before it could be cancelled", name);
    return gave_up ? gave_up : report_outcome(name, status);
}
