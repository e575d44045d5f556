#include "api/binding.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "controller/handler/handler_client.h"
#include "controller/task/state.h"

#include <inttypes.h>

/* A pod without a readiness probe is ready before its app listens. */
#define START_PATIENCE (10 * SECOND)

static struct attempt *attempt_new(struct tasks *tasks, struct worker *worker, const char *handler)
{
    struct attempt *attempt = memory_new(struct attempt);
    *attempt = (struct attempt){.tasks = tasks, .worker = worker, .stage = STAGE_SEATED};
    list_append(&tasks->attempts, &attempt->node);
    if (worker) {
        list_append(&worker->attempts, &attempt->worker_node);
        attempt->pool = object_retain(worker->instance->group->pool);
        attempt->take.pod = object_retain(worker->instance->pod);
    }
    if (attempt->pool && attempt->pool->tasks.present)
        attempt->handler = pool_task_handler(attempt->pool, handler);
    return attempt;
}

static struct attempt *attempt_new_for(struct entry *entry, struct worker *worker)
{
    entry->attempt = attempt_new(entry->tasks, worker, entry->task->order.handler);
    entry->attempt->entry = entry;
    return entry->attempt;
}

static void release_input(struct attempt *attempt)
{
    input_free(attempt->input);
    object_release(attempt->taken);
    attempt->input = NULL;
    attempt->taken = NULL;
}

/* Otherwise it is deleted with its one attempt, and with all that the attempt has left in it. */
static bool instance_outlives(const struct attempt *attempt)
{
    return attempt->pool->reuse || attempt->pool->keys.present;
}

/* An instance that is leaving waits for a Task on a key as it does for a request. */
static void set_running(const struct attempt *attempt, bool running)
{
    if (attempt->entry->hold)
        key_hold_set_running(attempt->entry->hold, running);
}

static void part_from_entry(struct attempt *attempt)
{
    set_running(attempt, false);
    attempt->entry->attempt = NULL;
    attempt->entry = NULL;
}

void attempt_free(struct attempt *attempt)
{
    if (attempt->entry)
        part_from_entry(attempt);
    if (attempt->worker)
        worker_stir(attempt->worker);
    call_abandon(attempt->call);
    release_input(attempt);
    note_remove(attempt->note);
    list_remove(&attempt->node);
    list_remove(&attempt->worker_node);
    object_release(attempt->pool);
    object_release(attempt->take.pod);
    outcome_destroy(&attempt->outcome);
    free(attempt->failed_on);
    free(attempt->record);
    free(attempt->location);
    free(attempt);
}

/* Its outcome is in the status, or nobody wants it. */
static void retire(struct attempt *attempt)
{
    const struct instance *instance = attempt->worker ? attempt->worker->instance : NULL;
    if (instance && attempt->handler && attempt->record && instance_outlives(attempt))
        handler_remove_record(attempt->tasks->handlers, instance->pod, attempt->handler->container, attempt->record);
    attempt_free(attempt);
}

static void end(struct attempt *attempt, struct outcome outcome)
{
    release_input(attempt);
    attempt->stage = STAGE_ENDED;
    attempt->outcome = outcome;
    if (attempt->entry)
        entry_enqueue(attempt->entry);
    else
        retire(attempt);
}

static void end_without_answer(struct attempt *attempt, enum call_outcome kind, const char *message)
{
    call_abandon(attempt->call);
    attempt->call = NULL;
    end(attempt, (struct outcome){.kind = kind,
                                  .reason = call_outcome_reason(kind),
                                  .message = text_copy(message),
                                  .ended_at = clock_wall(attempt->tasks->runtime->process),
                                  .instance_left = true});
}

void attempt_seat(struct entry *entry, struct worker *worker)
{
    attempt_new_for(entry, worker);
    entry_enqueue(entry);
}

bool attempt_seat_holds(const struct attempt *attempt)
{
    const struct entry *entry = attempt->entry;
    const struct work_order *order = &entry->task->order;
    int64_t epoch;
    if (!attempt->worker || !attempt->handler || attempt->tasks->runtime->ending ||
        (entry->task->has_args && !attempt->handler->allow_args))
        return false;
    if (order->key)
        return line_key_instance(entry, &epoch) == attempt->worker->instance;
    return worker_takes_tasks(attempt->worker);
}

/* The Task with its input, as far as that is known for the spec that the cache shows. */
static const struct task *whole_task(const struct attempt *attempt)
{
    const struct task *cached = attempt->entry->task;
    if (!cached->input_omitted)
        return cached;
    const struct task *fetched = attempt->input ? input_task(attempt->input) : NULL;
    return fetched && fetched->object.generation == cached->object.generation ? fetched : NULL;
}

bool attempt_lacks_input(const struct attempt *attempt)
{
    return !whole_task(attempt);
}

static void on_input(void *context, const char *failure)
{
    struct attempt *attempt = context;
    struct entry *entry = attempt->entry;
    text_replace(&entry->fetch_failure, failure);
    entry_enqueue(entry);
    if (failure) {
        entry->fetch_again_at =
            clock_wall(attempt->tasks->runtime->process) +
            random_backoff(attempt->tasks->runtime->process, ++entry->fetch_failures, SECOND, MINUTE);
        attempt_drop(attempt);
    }
}

void attempt_fetch_input(struct attempt *attempt)
{
    const struct task *cached = attempt->entry->task;
    const struct task *fetched = attempt->input ? input_task(attempt->input) : NULL;
    /* One that is ahead of the cache waits for it: the take is conditional on what the cache shows. */
    if (attempt->input && (!fetched || fetched->object.generation > cached->object.generation))
        return;
    release_input(attempt);
    attempt->input = input_fetch(&attempt->tasks->inputs, cached, attempt->pool, on_input, attempt);
}

const struct take *attempt_prepare_take(struct attempt *attempt, instant now)
{
    const struct entry *entry = attempt->entry;
    struct take *take = &attempt->take;
    object_release(attempt->taken);
    attempt->taken = object_retain(whole_task(attempt));
    set_running(attempt, true);
    object_release(take->pod);
    *take = (struct take){.pod = object_retain(attempt->worker->instance->pod),
                          .pool = attempt->pool,
                          .attempt = entry->task->status.attempts + 1,
                          .started_at = now};
    text_replace(&attempt->failed_on, entry->task->status.attempts ? entry->task->status.instance_uid : NULL);
    if (entry->hold)
        key_hold_instance(entry->hold, &take->epoch);
    return take;
}

bool attempt_is_in_status(const struct attempt *attempt, const struct task *task)
{
    const struct task_status *status = &task->status;
    const struct take *take = &attempt->take;
    if (attempt->stage == STAGE_SEATED && !attempt->taken)
        return false;
    return status->phase == TASK_RUNNING && status->attempts == take->attempt &&
           status->started_at == take->started_at &&
           (!take->pod || text_equal(status->instance_uid, take->pod->object.uid));
}

bool attempt_key_closed(const struct attempt *attempt)
{
    const struct task *task = attempt->entry->task;
    if (!task->order.key || !attempt->pool)
        return false;
    struct resource_name name = resource_name(attempt->pool->object.name, task->order.key);
    const struct resource *resource =
        informer_get(attempt->tasks->runtime->caches.resources, object_key(task->object.namespace, name.text).text);
    return binding_has_ended(resource, attempt->take.epoch);
}

static void explain_stop(const struct attempt *attempt, bool started, struct outcome *outcome)
{
    if (attempt->pod_restarted) {
        outcome->kind = CALL_LOST;
        outcome->reason = call_outcome_reason(CALL_LOST);
        text_replace(&outcome->message, "an app container of the instance restarted during the attempt");
    } else if (attempt->key_closed) {
        outcome->kind = started ? CALL_CANCELLED : CALL_NOT_STARTED;
        outcome->reason = "KeyClosed";
        text_replace(&outcome->message, "the key was closed or constructed anew during the attempt");
    }
}

/* A Task on a key has no other instance to go to, and fails for its key's own reasons as likely as for the pod's. */
static void tell_fleet(const struct attempt *attempt, enum call_outcome outcome)
{
    if (attempt->pool->keys.present || outcome == CALL_CANCELLED)
        return;
    if (outcome == CALL_SUCCEEDED)
        instance_note_success(attempt->worker->instance, attempt->failed_on);
    else
        instance_note_failure(attempt->worker->instance, attempt->take.attempt == 1);
}

static void on_result(void *context, const struct call_result *result)
{
    struct attempt *attempt = context;
    struct instance *instance = attempt->worker->instance;
    struct outcome outcome = outcome_of_call(result, clock_wall(attempt->tasks->runtime->process));
    attempt->call = NULL;
    outcome.instance_left = attempt->key_closed || !instance_ready(instance) || instance->standing >= STANDING_DRAINING;
    if (result->outcome == CALL_CANCELLED)
        explain_stop(attempt, result->started, &outcome);
    if (instance->group)
        group_note_work(instance->group);
    if (result->may_still_run)
        instance_discard(instance);
    tell_fleet(attempt, result->outcome);
    end(attempt, outcome);
}

static struct attempt_note identity_of(const struct attempt *attempt, const struct task *task)
{
    return (struct attempt_note){.task = task->object.name,
                                 .task_uid = task->object.uid,
                                 .handler = attempt->handler->name,
                                 .key = task->order.key,
                                 .location = attempt->location,
                                 .attempt = attempt->take.attempt,
                                 .epoch = attempt->take.epoch,
                                 .started_at = attempt->take.started_at};
}

/* An HTTP call that has not answered 202 ends with its connection, so it leaves nothing to stop. */
static void keep_note(struct attempt *attempt, const struct attempt_note *identity)
{
    if (instance_outlives(attempt) && (attempt->handler->kind == HANDLER_EXEC || identity->location))
        attempt->note = note_add(attempt->tasks->notes, attempt->worker->instance, identity);
}

static void on_accepted(void *context, const char *location)
{
    struct attempt *attempt = context;
    attempt->location = text_copy(location);
    if (!attempt->entry)
        return;
    struct attempt_note identity = identity_of(attempt, attempt->entry->task);
    keep_note(attempt, &identity);
    entry_enqueue(attempt->entry);
}

static struct call_request prepare_call(struct attempt *attempt, struct attempt_note identity, duration own_timeout)
{
    const struct handler *handler = attempt->handler;
    duration timeout = own_timeout ? own_timeout : handler->timeout;
    if (handler->kind == HANDLER_EXEC && !handler->direct)
        attempt->record = text_format("%s-%" PRId64, identity.task_uid, identity.started_at);
    keep_note(attempt, &identity);
    attempt->stage = STAGE_CALLING;
    return (struct call_request){
        .pod = attempt->worker->instance->pod,
        .handler = handler,
        .facts = {.call = "task",
                  .key = identity.key,
                  .epoch = identity.epoch,
                  .task = identity.task,
                  .attempt = identity.attempt},
        .timeout = timeout ? timeout : TASK_DEFAULT_TIMEOUT,
        .patience = START_PATIENCE,
        .trace = {.id = attempt->record, .location = identity.location, .accepted = on_accepted},
    };
}

void attempt_call(struct attempt *attempt)
{
    const struct task *task = attempt->taken;
    if (!attempt->worker || attempt->worker->instance->standing == STANDING_LEAVING) {
        end_without_answer(attempt, CALL_NOT_STARTED, "the instance left before the handler was called");
        return;
    }
    struct call_request request = prepare_call(attempt, identity_of(attempt, task), task->order.timeout);
    request.payload = buffer_slice(&task->order.payload);
    request.args = task->order.args;
    attempt->worker->has_run = true;
    attempt->call = handler_call(attempt->tasks->handlers, &request, on_result, attempt);
    release_input(attempt);
}

void attempt_attach(struct entry *entry, instant now)
{
    struct tasks *tasks = entry->tasks;
    const struct task_status *status = &entry->task->status;
    struct instance *instance = status->instance_uid ? fleet_instance(tasks->fleet, status->instance_uid) : NULL;
    /* Whoever may write a status must not reach another namespace's pod with it. */
    if (instance && (!instance->group || !text_equal(instance->pod->object.namespace, entry->task->object.namespace)))
        instance = NULL;
    struct attempt *attempt = attempt_new_for(entry, instance ? worker_for(tasks, instance) : NULL);
    attempt->take.attempt = status->attempts;
    attempt->take.epoch = status->epoch;
    attempt->take.started_at = status->started_at;
    attempt->location = text_copy(status->location);
    if (!instance) {
        end_without_answer(attempt, CALL_LOST, "the instance went away while no controller watched the attempt");
        return;
    }
    attempt->worker->has_run = true;
    if (!attempt->handler || !handler_can_attach(attempt->handler, status->location)) {
        if (attempt->handler && attempt->handler->direct)
            instance_discard(instance);
        end_without_answer(attempt, CALL_LOST, "the controller that made the call stopped before it had the answer");
        return;
    }
    if (entry->task->order.key && !attempt_key_closed(attempt))
        line_hold_key(entry, attempt->pool);
    set_running(attempt, true);
    struct call_request request = prepare_call(attempt, identity_of(attempt, entry->task), entry->task->order.timeout);
    request.trace.elapsed = MAX(now - status->started_at, 0);
    attempt->call = handler_attach(tasks->handlers, &request, on_result, attempt);
    attempt_check_instance(attempt, false);
}

void attempt_stop_orphan(struct tasks *tasks, struct instance *instance, const struct attempt_note *note)
{
    struct object_key key = object_key(instance->pod->object.namespace, note->task);
    const struct task *task = informer_get(tasks->runtime->caches.tasks, key.text);
    if (task && text_equal(task->object.uid, note->task_uid))
        return;
    log_info(tasks->runtime->process, "stopping the attempt of a deleted Task", "task", key.text, "pod",
             instance->pod->object.key);
    struct attempt *attempt = attempt_new(tasks, worker_for(tasks, instance), note->handler);
    if (!attempt->handler || !handler_can_attach(attempt->handler, note->location)) {
        if (attempt->handler && attempt->handler->direct)
            instance_discard(instance);
        attempt_free(attempt);
        return;
    }
    struct call_request request = prepare_call(attempt, *note, 0);
    attempt->call = handler_attach(tasks->handlers, &request, on_result, attempt);
    call_cancel(attempt->call);
    attempt_check_instance(attempt, false);
}

void attempt_stop(struct attempt *attempt)
{
    bool unwanted = task_is_unwanted(attempt->entry->task);
    attempt->key_closed = !unwanted;
    if (attempt->call)
        call_cancel(attempt->call);
    else if (unwanted)
        end_without_answer(attempt, CALL_CANCELLED, "it was cancelled before the handler was called");
    else
        end_without_answer(attempt, CALL_NOT_STARTED, "the key closed before the handler was called");
}

void attempt_drop(struct attempt *attempt)
{
    part_from_entry(attempt);
    if (attempt->call)
        call_cancel(attempt->call);
    else
        retire(attempt);
}

void attempt_check_instance(struct attempt *attempt, bool gone)
{
    const struct pod *pod = attempt->worker->instance->pod;
    const struct task_status *status = attempt->entry ? &attempt->entry->task->status : NULL;
    if (gone) {
        list_remove(&attempt->worker_node);
        attempt->worker = NULL;
    }
    if (!attempt->call)
        return;
    if (gone || pod->stopped) {
        end_without_answer(attempt, call_may_have_started(attempt->call) ? CALL_LOST : CALL_NOT_STARTED,
                           "the instance stopped or was deleted during the attempt");
    } else if (attempt->location && status && app_change_since(pod, status->containers, status->restarts)) {
        /* Only a call that polls can miss a restart. Another of the app's containers may have the work, and is told. */
        attempt->pod_restarted = true;
        call_cancel(attempt->call);
    }
}

void attempt_give_back_if_unstarted(struct attempt *attempt)
{
    if (attempt->call && !call_may_have_started(attempt->call))
        end_without_answer(attempt, CALL_NOT_STARTED, "the controller stopped before the handler was called");
}

bool attempt_can_be_handed_over(const struct attempt *attempt)
{
    const struct task *task = attempt->entry ? attempt->entry->task : NULL;
    if (!task || attempt->stage != STAGE_CALLING || task_is_unwanted(task))
        return false;
    if (attempt->record)
        return call_is_recorded(attempt->call);
    return task->status.location != NULL;
}
