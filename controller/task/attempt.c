/* Makes an attempt's call, follows its instance, and turns the result into an outcome. */
#include "controller/task/attempt.h"

#include "api/binding.h"
#include "base/text.h"
#include "controller/task/input.h"

#include <inttypes.h>

struct attempts {
    const struct scheduling_context *context;
    struct process *process;
    struct handler_client *handlers;
    struct pod_notes *notes;
    struct task_inputs *inputs;
    struct list all;
};

struct attempt {
    struct list_node node;
    struct attempts *attempts;
    const struct task *task;       /* NULL for an orphan, and once it is dropped while its call is being stopped */
    struct scheduling *scheduling; /* likewise */
    struct task_slot *slot;        /* NULL if its instance had gone before this leader saw it */
    const struct pool *pool;
    const struct handler *handler;
    enum attempt_stage stage;
    struct attempt_start start;
    struct task_input *input;    /* until the call, if the cache lacks it */
    const struct task *prepared; /* until the call: the Task as attempt_prepare saw it, with its input */
    struct pod_note *note;
    struct call *call;
    char *failed_on; /* the UID of the pod of the attempt before, or NULL */
    char *record;    /* the ID of an exec's record */
    char *location;
    struct attempt_outcome outcome;
    bool key_closed, pod_restarted; /* why its call is being stopped */
};

static void enqueue_task(const struct attempt *attempt)
{
    reconciler_enqueue(attempt->attempts->context->tasks, attempt->task->object.key);
}

static void release_input(struct attempt *attempt)
{
    task_input_free(attempt->input);
    object_release(attempt->prepared);
    attempt->input = NULL;
    attempt->prepared = NULL;
}

static void part_from_task(struct attempt *attempt)
{
    if (attempt->scheduling)
        scheduling_set_running(attempt->scheduling, false);
    object_release(attempt->task);
    attempt->task = NULL;
    attempt->scheduling = NULL;
}

static void attempt_free(struct attempt *attempt)
{
    part_from_task(attempt);
    task_slot_release(attempt->slot);
    call_abandon(attempt->call);
    release_input(attempt);
    pod_note_remove(attempt->note);
    list_remove(&attempt->node);
    object_release(attempt->pool);
    object_release(attempt->start.pod);
    attempt_outcome_destroy(&attempt->outcome);
    free(attempt->failed_on);
    free(attempt->record);
    free(attempt->location);
    free(attempt);
}

/* If not, the instance is deleted after its one attempt, with all that the attempt has left in it. */
static bool instance_outlives(const struct attempt *attempt)
{
    return attempt->pool->reuse || attempt->pool->keys.present;
}

/* For when its outcome is in the status, or nobody wants it. */
static void clean_up(struct attempt *attempt)
{
    const struct instance *instance = task_slot_instance(attempt->slot);
    if (instance && attempt->handler && attempt->record && instance_outlives(attempt))
        handler_remove_record(attempt->attempts->handlers, instance_pod(instance), attempt->handler->container,
                              attempt->record);
    attempt_free(attempt);
}

/* Frees an attempt that has no Task. */
static void end(struct attempt *attempt, struct attempt_outcome outcome)
{
    release_input(attempt);
    attempt->stage = STAGE_ENDED;
    attempt->outcome = outcome;
    if (attempt->task)
        enqueue_task(attempt);
    else
        clean_up(attempt);
}

static struct attempt_outcome unanswered(const struct attempt *attempt, enum call_outcome kind, const char *message)
{
    return (struct attempt_outcome){.kind = kind,
                                    .reason = call_outcome_reason(kind),
                                    .message = text_copy(message),
                                    .ended_at = clock_wall(attempt->attempts->process),
                                    .instance_left = true};
}

static void end_without_answer(struct attempt *attempt, enum call_outcome kind, const char *message)
{
    call_abandon(attempt->call);
    attempt->call = NULL;
    end(attempt, unanswered(attempt, kind, message));
}

/* Ends the attempt if its pod has stopped or gone, or has lost it in a restart. */
static void check_instance(void *context)
{
    struct attempt *attempt = context;
    const struct instance *instance = task_slot_instance(attempt->slot);
    const struct task_status *status = attempt->task ? &attempt->task->status : NULL;
    if (!attempt->call)
        return;
    if (!instance || instance_pod(instance)->stopped) {
        end_without_answer(attempt, call_may_have_started(attempt->call) ? CALL_LOST : CALL_NOT_STARTED,
                           "the instance stopped or was deleted during the attempt");
    } else if (attempt->location && status &&
               app_change_since(instance_pod(instance), status->containers, status->restarts)) {
        /* Only a call that polls can miss a restart. It is cancelled, because another container may have the work. */
        attempt->pod_restarted = true;
        call_cancel(attempt->call);
    }
}

static struct attempt *make(struct attempts *attempts, struct task_slot *slot, const char *handler)
{
    const struct instance *instance = task_slot_instance(slot);
    struct attempt *attempt = memory_new(struct attempt);
    *attempt = (struct attempt){.attempts = attempts, .slot = slot, .stage = STAGE_HAS_SLOT};
    list_append(&attempts->all, &attempt->node);
    if (instance) {
        task_slot_watch(slot, check_instance, attempt);
        attempt->pool = object_retain(instance_pool(instance));
        attempt->start.pod = object_retain(instance_pod(instance));
    }
    if (attempt->pool && attempt->pool->tasks.present)
        attempt->handler = pool_task_handler(attempt->pool, handler);
    return attempt;
}

struct attempt *attempt_new(struct attempts *attempts, const struct task *task, struct scheduling *scheduling,
                            struct task_slot *slot)
{
    struct attempt *attempt = make(attempts, slot, task->order.handler);
    attempt->task = object_retain(task);
    attempt->scheduling = scheduling;
    return attempt;
}

void attempt_set_task(struct attempt *attempt, const struct task *task)
{
    object_retain(task);
    object_release(attempt->task);
    attempt->task = task;
}

static bool slot_is_usable(const struct attempt *attempt)
{
    const struct instance *instance = task_slot_instance(attempt->slot);
    if (!instance || !attempt->handler || attempt->attempts->context->runtime->ending ||
        (attempt->task->has_args && !attempt->handler->allow_args))
        return false;
    if (attempt->task->order.key)
        return scheduling_key_instance(attempt->scheduling, &(int64_t){0}) == instance;
    return task_slot_is_usable(attempt->slot);
}

static const struct task *fetched_task(const struct attempt *attempt)
{
    return attempt->input ? task_input_get(attempt->input) : NULL;
}

/* The Task with its input, as far as that is known for the spec that the cache shows. */
static const struct task *whole_task(const struct attempt *attempt)
{
    if (!attempt->task->input_omitted)
        return attempt->task;
    const struct task *fetched = fetched_task(attempt);
    return fetched && fetched->object.generation == attempt->task->object.generation ? fetched : NULL;
}

static bool is_in_status(const struct attempt *attempt)
{
    const struct task_status *status = &attempt->task->status;
    const struct attempt_start *start = &attempt->start;
    if (attempt->stage == STAGE_HAS_SLOT && !attempt->prepared)
        return false;
    return status->phase == TASK_RUNNING && status->attempts == start->attempt &&
           status->started_at == start->started_at &&
           (!start->pod || text_equal(status->instance_uid, start->pod->object.uid));
}

static bool key_has_closed(const struct attempt *attempt)
{
    const struct task *task = attempt->task;
    if (!task->order.key || !attempt->pool)
        return false;
    struct object_key key = resource_cache_key(attempt->pool, task->order.key);
    return binding_has_ended(informer_get(attempt->attempts->context->runtime->caches.resources, key.text),
                             attempt->start.epoch);
}

void attempt_observe(const struct attempt *attempt, struct task_view *view)
{
    view->stage = attempt->stage;
    view->status_is_ours = is_in_status(attempt);
    view->slot_is_usable = attempt->stage == STAGE_HAS_SLOT && slot_is_usable(attempt);
    view->lacks_input = !whole_task(attempt);
    view->key_closed = view->status_is_ours && key_has_closed(attempt);
    view->has_location = attempt->location != NULL;
}

enum attempt_stage attempt_stage(const struct attempt *attempt)
{
    return attempt->stage;
}

const char *attempt_location(const struct attempt *attempt)
{
    return attempt->location;
}

const struct attempt_outcome *attempt_outcome(const struct attempt *attempt)
{
    return &attempt->outcome;
}

void attempt_fetch_input(struct attempt *attempt, void (*done)(void *context, const char *failure), void *context)
{
    const struct task *fetched = fetched_task(attempt);
    /* An input that is ahead of the cache waits for it, because the next write is conditional on the cached Task. */
    if (attempt->input && (!fetched || fetched->object.generation > attempt->task->object.generation))
        return;
    release_input(attempt);
    attempt->input = task_input_fetch(attempt->attempts->inputs, attempt->task, attempt->pool, done, context);
}

const struct attempt_start *attempt_prepare(struct attempt *attempt, instant now)
{
    const struct task_status *status = &attempt->task->status;
    struct attempt_start *start = &attempt->start;
    object_release(attempt->prepared);
    attempt->prepared = object_retain(whole_task(attempt));
    scheduling_set_running(attempt->scheduling, true);
    object_release(start->pod);
    *start = (struct attempt_start){.pod = object_retain(instance_pod(task_slot_instance(attempt->slot))),
                                    .pool = attempt->pool,
                                    .attempt = status->attempts + 1,
                                    .started_at = now};
    scheduling_key_instance(attempt->scheduling, &start->epoch);
    text_replace(&attempt->failed_on, status->attempts ? status->instance_uid : NULL);
    return start;
}

static void explain_stop(const struct attempt *attempt, bool started, struct attempt_outcome *outcome)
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

static void tell_fleet(const struct attempt *attempt, struct instance *instance, const struct call_result *result)
{
    struct fleet *fleet = attempt->attempts->context->fleet;
    if (instance_pool_state(instance))
        pool_state_note_work(instance_pool_state(instance));
    if (result->may_still_run)
        instance_discard(instance);
    /* A Task on a key says nothing about the instance: it runs nowhere else, and its key may be at fault. */
    if (attempt->pool->keys.present || result->outcome == CALL_CANCELLED)
        return;
    if (result->outcome == CALL_SUCCEEDED)
        fleet_note_success(fleet, instance, attempt->failed_on);
    else
        fleet_note_failure(fleet, instance, attempt->start.attempt == 1);
}

static void on_result(void *context, const struct call_result *result)
{
    struct attempt *attempt = context;
    struct instance *instance = task_slot_instance(attempt->slot);
    struct attempt_outcome outcome = attempt_outcome_of_call(result, clock_wall(attempt->attempts->process));
    attempt->call = NULL;
    outcome.instance_left = attempt->key_closed || !instance_is_ready(instance) || instance_is_leaving(instance);
    if (result->outcome == CALL_CANCELLED)
        explain_stop(attempt, result->started, &outcome);
    tell_fleet(attempt, instance, result);
    end(attempt, outcome);
}

static struct attempt_note identity_of(const struct attempt *attempt, const struct task *task)
{
    return (struct attempt_note){.task = task->object.name,
                                 .task_uid = task->object.uid,
                                 .handler = attempt->handler->name,
                                 .key = task->order.key,
                                 .location = attempt->location,
                                 .attempt = attempt->start.attempt,
                                 .epoch = attempt->start.epoch,
                                 .started_at = attempt->start.started_at};
}

/* An HTTP call that has not answered 202 ends with its connection, so it leaves nothing to stop. */
static void keep_note(struct attempt *attempt, const struct attempt_note *identity)
{
    if (instance_outlives(attempt) && (attempt->handler->kind == HANDLER_EXEC || identity->location))
        attempt->note = pod_note_add(attempt->attempts->notes, task_slot_instance(attempt->slot), identity);
}

static void on_accepted(void *context, const char *location)
{
    struct attempt *attempt = context;
    attempt->location = text_copy(location);
    if (!attempt->task)
        return;
    struct attempt_note identity = identity_of(attempt, attempt->task);
    keep_note(attempt, &identity);
    enqueue_task(attempt);
}

static struct call_request prepare_call(struct attempt *attempt, struct attempt_note identity, duration own_timeout)
{
    const struct handler *handler = attempt->handler;
    duration timeout = own_timeout ? own_timeout : handler->timeout;
    const struct pod *pod = instance_pod(task_slot_instance(attempt->slot));
    if (handler_has_record(handler, pod))
        attempt->record = text_format("%s-%" PRId64, identity.task_uid, identity.started_at);
    keep_note(attempt, &identity);
    attempt->stage = STAGE_CALLING;
    return (struct call_request){
        .pod = pod,
        .handler = handler,
        .facts = {.call = "task",
                  .key = identity.key,
                  .epoch = identity.epoch,
                  .task = identity.task,
                  .attempt = identity.attempt},
        .timeout = timeout ? timeout : TASK_DEFAULT_TIMEOUT,
        .patience = CALL_START_PATIENCE,
        .trace = {.id = attempt->record, .location = identity.location, .accepted = on_accepted},
    };
}

void attempt_call(struct attempt *attempt)
{
    const struct task *task = attempt->prepared;
    const struct instance *instance = task_slot_instance(attempt->slot);
    if (!instance || instance_phase(instance) == PHASE_TERMINATING) {
        end_without_answer(attempt, CALL_NOT_STARTED, "the instance left before the handler was called");
        return;
    }
    struct call_request request = prepare_call(attempt, identity_of(attempt, task), task->order.timeout);
    request.payload = buffer_slice(&task->order.payload);
    request.args = task->order.args;
    task_slot_note_run(attempt->slot);
    attempt->call = handler_call(attempt->attempts->handlers, &request, on_result, attempt);
    release_input(attempt);
}

/* A direct exec of an earlier leader can be neither found nor stopped, so its instance has to go. */
static bool attach_or_discard(const struct attempt *attempt, const char *location)
{
    struct instance *instance = task_slot_instance(attempt->slot);
    if (attempt->handler && handler_can_attach(attempt->handler, instance_pod(instance), location))
        return true;
    if (attempt->handler && attempt->handler->direct)
        instance_discard(instance);
    return false;
}

static void attach(struct attempt *attempt, instant now)
{
    const struct task *task = attempt->task;
    if (task->order.key && !key_has_closed(attempt))
        scheduling_hold_key(attempt->scheduling, task, attempt->pool);
    scheduling_set_running(attempt->scheduling, true);
    struct call_request request = prepare_call(attempt, identity_of(attempt, task), task->order.timeout);
    request.trace.elapsed = MAX(now - task->status.started_at, 0);
    attempt->call = handler_attach(attempt->attempts->handlers, &request, on_result, attempt);
    check_instance(attempt);
}

struct attempt *attempt_attach(struct attempts *attempts, const struct task *task, struct scheduling *scheduling,
                               instant now)
{
    const struct task_status *status = &task->status;
    struct instance *instance = fleet_instance(attempts->context->fleet, status->instance_uid);
    /* Whoever may write a status must not reach another namespace's pod with it. */
    bool found = instance && instance_pool_state(instance) &&
                 text_equal(instance_pod(instance)->object.namespace, task->object.namespace);
    struct task_slot *slot = found ? dispatcher_adopt(attempts->context->dispatcher, instance) : NULL;
    struct attempt *attempt = attempt_new(attempts, task, scheduling, slot);
    attempt->start.attempt = status->attempts;
    attempt->start.epoch = status->epoch;
    attempt->start.started_at = status->started_at;
    attempt->location = text_copy(status->location);
    if (slot)
        task_slot_note_run(slot);
    if (slot && attach_or_discard(attempt, status->location)) {
        attach(attempt, now);
        return attempt;
    }
    attempt->stage = STAGE_ENDED;
    attempt->outcome = unanswered(attempt, CALL_LOST,
                                  slot ? "the controller that made the call stopped before it had the answer"
                                       : "the instance went away while no controller watched the attempt");
    return attempt;
}

void attempts_stop_orphan(struct attempts *attempts, struct instance *instance, const struct attempt_note *note)
{
    const struct object *pod = &instance_pod(instance)->object;
    struct object_key key = object_key(pod->namespace, note->task);
    const struct task *task = informer_get(attempts->context->runtime->caches.tasks, key.text);
    if (task && text_equal(task->object.uid, note->task_uid))
        return;
    log_info(attempts->process, "stopping the attempt of a deleted Task", "task", key.text, "pod", pod->key);
    struct attempt *attempt = make(attempts, dispatcher_adopt(attempts->context->dispatcher, instance), note->handler);
    if (!attach_or_discard(attempt, note->location)) {
        attempt_free(attempt);
        return;
    }
    struct call_request request = prepare_call(attempt, *note, 0);
    attempt->call = handler_attach(attempts->handlers, &request, on_result, attempt);
    call_cancel(attempt->call);
    check_instance(attempt);
}

void attempt_stop(struct attempt *attempt)
{
    bool unwanted = task_is_unwanted(attempt->task);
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
    part_from_task(attempt);
    if (attempt->call)
        call_cancel(attempt->call);
    else
        clean_up(attempt);
}

static bool can_be_handed_over(const struct attempt *attempt)
{
    if (!attempt->task || attempt->stage != STAGE_CALLING || task_is_unwanted(attempt->task))
        return false;
    return attempt->record ? call_is_recorded(attempt->call) : attempt->task->status.location != NULL;
}

bool attempts_wind_down(struct attempts *attempts)
{
    list_for_each(attempt, &attempts->all, struct attempt, node) {
        if (attempt->call && !call_may_have_started(attempt->call))
            end_without_answer(attempt, CALL_NOT_STARTED, "the controller stopped before the handler was called");
    }
    list_for_each(attempt, &attempts->all, struct attempt, node) {
        if (!can_be_handed_over(attempt))
            return false;
    }
    return true;
}

struct attempts *attempts_new(const struct scheduling_context *context, struct handler_client *handlers,
                              struct pod_notes *notes)
{
    struct attempts *attempts = memory_new(struct attempts);
    *attempts =
        (struct attempts){context, context->runtime->process, handlers, notes, task_inputs_new(context->runtime)};
    return attempts;
}

void attempts_free(struct attempts *attempts)
{
    list_for_each(attempt, &attempts->all, struct attempt, node)
        attempt_free(attempt);
    task_inputs_free(attempts->inputs);
    free(attempts);
}

size_t attempts_count(const struct attempts *attempts)
{
    return attempts->all.length;
}
