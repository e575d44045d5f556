/* Observes one Task, decides, and acts. */
#include "controller/task/tasks.h"

#include "base/metrics.h"
#include "base/random.h"
#include "base/text.h"
#include "controller/runtime/write.h"
#include "controller/runtime/write_throttle.h"
#include "controller/task/attempt.h"

static const struct metric tasks_gauge = {"berth_tasks", "Tasks that have not finished.", METRIC_GAUGE, {"phase"}};
static const struct metric finished_total = {
    "berth_tasks_finished_total", "Tasks that finished.", METRIC_COUNTER, {"phase"}};
static const struct metric wait_seconds = {"berth_task_wait_seconds", "From a Task's arrival to its first attempt.",
                                           METRIC_HISTOGRAM};

struct tasks {
    const struct runtime *runtime;
    struct reconciler *reconciler;
    struct scheduling_context scheduling;
    struct pod_notes *notes;
    struct attempts *attempts;
    struct write_throttle *throttle;
    struct informer_subscription subscription;
    struct metrics_collector collector;
    struct map open;
    struct list writes;
    size_t unseen; /* Tasks from before the term that have not been reconciled. No slot is granted until they have. */
};

/* A Task that has not finished. */
struct open_task {
    struct map_node node;
    struct tasks *tasks;
    char *key;
    const struct task *task;
    instant arrived_at;
    struct scheduling *scheduling;
    struct attempt *attempt; /* or NULL */
    char *fetch_failure;     /* why its input could not be fetched the last time, or NULL */
    instant fetch_again_at;
    unsigned fetch_failures;
    bool unseen;
};

/* A reconcile that waits for its write. */
struct task_write {
    struct list_node node;
    struct tasks *tasks;
    struct work *work;
    struct throttle_lane *lane; /* or NULL */
};

static struct open_task *find_open(const struct tasks *tasks, const char *key)
{
    return map_get(&tasks->open, key, struct open_task, node);
}

static struct open_task *open_task_new(struct tasks *tasks, const struct task *task)
{
    struct open_task *open = memory_new(struct open_task);
    instant created_at = task->object.created_at;
    instant now = clock_wall(tasks->runtime->process);
    open->tasks = tasks;
    open->key = text_copy(task->object.key);
    open->task = object_retain(task);
    /* The creation time is cut to whole seconds, and a queueTimeout must not end early. */
    open->arrived_at = MAX(created_at, MIN(now, created_at + SECOND));
    open->scheduling = scheduling_new(&tasks->scheduling, task, open->key);
    map_insert(&tasks->open, &open->node, open->key);
    return open;
}

static void mark_seen(struct open_task *open)
{
    if (open->unseen && --open->tasks->unseen == 0)
        dispatcher_open(open->tasks->scheduling.dispatcher);
    open->unseen = false;
}

static void drop_attempt(struct open_task *open)
{
    if (open->attempt)
        attempt_drop(open->attempt);
    open->attempt = NULL;
}

/* Its attempt must have been dropped or freed. */
static void open_task_free(struct open_task *open)
{
    mark_seen(open);
    scheduling_free(open->scheduling);
    map_remove(&open->tasks->open, &open->node);
    object_release(open->task);
    free(open->fetch_failure);
    free(open->key);
    free(open);
}

static void on_written(void *context, enum write_outcome outcome, const char *message)
{
    struct task_write *write = context;
    struct open_task *open = find_open(write->tasks, work_key(write->work));
    if (write->lane)
        write_throttle_end(write->lane);
    /* A Task that cannot be marked as Running must not keep a slot through its backoff. */
    if (outcome == WRITE_REFUSED && open && open->attempt && attempt_stage(open->attempt) == STAGE_HAS_SLOT)
        drop_attempt(open);
    if (outcome == WRITE_REFUSED)
        work_failed(write->work, message);
    else
        work_again(write->work);
    list_remove(&write->node);
    free(write);
}

static void start_write(struct tasks *tasks, struct write write, struct work *work, struct throttle_lane *lane)
{
    struct task_write *pending = memory_new(struct task_write);
    *pending = (struct task_write){.tasks = tasks, .work = work, .lane = lane};
    list_append(&tasks->writes, &pending->node);
    write_start(tasks->runtime, write, on_written, pending);
}

static void write_attempt(const struct open_task *open, cJSON *status, struct work *work)
{
    struct tasks *tasks = open->tasks;
    start_write(tasks, (struct write){WRITE_STATUS, tasks->runtime->caches.tasks, open->task, status}, work, NULL);
}

static void write_throttled(struct tasks *tasks, enum write_kind kind, const struct task *task, cJSON *body,
                            struct work *work)
{
    struct write write = {kind, tasks->runtime->caches.tasks, task, body, .background = kind != WRITE_STATUS};
    /* A pool or queue has one lane for statuses, which users wait for, and another for housekeeping. */
    const char *destination = task->pool ? task->pool : task->queue;
    AUTO_FREE char *name =
        text_format("%s/%s/%d", task->object.namespace, destination ? destination : "", write.background);
    struct throttle_lane *lane = write_throttle_begin(tasks->throttle, name, task->object.key);
    if (lane) {
        start_write(tasks, write, work, lane);
        return;
    }
    cJSON_Delete(body);
    work_done(work);
}

static void wake_at(const struct work *work, instant at, instant now)
{
    work_after(work, "timeout", at ? at - now : NEVER);
}

static void queue_up(struct open_task *open, instant until, instant now, struct work *work)
{
    const struct task *task = open->task;
    instant look_again_at = 0;
    AUTO_FREE struct cause *obstacle = NULL;
    if (now < open->fetch_again_at)
        look_again_at = open->fetch_again_at;
    else
        obstacle = scheduling_queue(open->scheduling, task, now, &look_again_at);
    if (!obstacle && open->fetch_failure && task->input_omitted)
        obstacle = cause_format("InputUnreadable", "cannot read its payload and arguments: %s", open->fetch_failure);
    if (look_again_at && (!until || look_again_at < until))
        wake_at(work, look_again_at, now);
    if (task_status_explains(task, obstacle))
        work_done(work);
    else
        write_throttled(open->tasks, WRITE_STATUS, task, task_status_waiting(task, obstacle, now), work);
}

static struct cause *explain_rejection(const struct task *task, const char *reason)
{
    const struct condition *scheduled = &task->status.scheduled;
    if (text_equal(reason, REASON_QUEUE_TIMEOUT))
        return cause_format(reason, "it did not start within %s: %s", duration_format(task->queue_timeout).text,
                            scheduled->present && !scheduled->holds ? scheduled->message
                                                                    : "no instance had a free slot");
    return cause_format(reason, "%s", task_is_unwanted(task) ? "it was cancelled while it waited" : task->object.error);
}

static void reject(struct open_task *open, const char *reason, instant now, struct work *work)
{
    AUTO_FREE struct cause *cause = explain_rejection(open->task, reason);
    scheduling_unqueue(open->scheduling);
    write_throttled(open->tasks, WRITE_STATUS, open->task, task_status_rejected(open->task, cause, now), work);
}

static void record(const struct open_task *open, struct work *work)
{
    const struct attempt_outcome *outcome = attempt_outcome(open->attempt);
    enum task_sequel sequel = task_sequel(open->task, outcome->kind, outcome->instance_left);
    write_attempt(open, task_status_ended(open->tasks->runtime->process, open->task, outcome, sequel), work);
}

/* A Task whose input cannot be read gives its slot up for a while. */
static void on_input(void *context, const char *failure)
{
    struct open_task *open = context;
    const struct process *process = open->tasks->runtime->process;
    text_replace(&open->fetch_failure, failure);
    reconciler_enqueue(open->tasks->reconciler, open->key);
    if (failure) {
        open->fetch_again_at = clock_wall(process) + random_backoff(process, ++open->fetch_failures, SECOND, MINUTE);
        drop_attempt(open);
    }
}

static void measure_first_attempt(const struct open_task *open, duration waited)
{
    const struct instance *instance = fleet_instance(open->tasks->scheduling.fleet, open->task->status.instance_uid);
    series_observe(metric_series(open->tasks->runtime->process, &wait_seconds, NULL), (double)waited / SECOND);
    /* A Task on a key takes no instance. Its key does, and is counted for that. */
    if (instance && !open->task->order.key)
        instance_count_start(instance, WORK_TASK, waited);
}

static void call(const struct open_task *open, instant now)
{
    if (open->task->status.attempts == 1)
        measure_first_attempt(open, MAX(now - open->arrived_at, 0));
    attempt_call(open->attempt);
}

static void act(struct open_task *open, struct task_step step, instant now, struct work *work)
{
    const struct task *task = open->task;
    switch (step.action) {
    case TASK_QUEUE:
        queue_up(open, step.until, now, work);
        return;
    case TASK_START:
        scheduling_unqueue(open->scheduling);
        write_attempt(open, task_status_started(task, attempt_prepare(open->attempt, now)), work);
        return;
    case TASK_NOTE_LOCATION:
        write_attempt(open, task_status_located(attempt_location(open->attempt)), work);
        return;
    case TASK_RECORD:
        record(open, work);
        return;
    case TASK_REJECT:
        reject(open, step.reason, now, work);
        return;
    case TASK_RESTORE:
        scheduling_unqueue(open->scheduling);
        write_throttled(open->tasks, WRITE_STATUS, task, task_status_restored(task), work);
        return;
    case TASK_ATTACH:
        scheduling_unqueue(open->scheduling);
        open->attempt = attempt_attach(open->tasks->attempts, task, open->scheduling, now);
        work_again(work);
        return;
    case TASK_DROP:
        drop_attempt(open);
        work_again(work);
        return;
    case TASK_BACK_OFF:
        scheduling_unqueue(open->scheduling);
        scheduling_release_key(open->scheduling);
        break;
    case TASK_FETCH:
        attempt_fetch_input(open->attempt, on_input, open);
        break;
    case TASK_CALL:
        call(open, now);
        break;
    case TASK_STOP:
        attempt_stop(open->attempt);
        break;
    case TASK_WAIT:
    case TASK_RESTATE:
    case TASK_ANNOTATE:
    case TASK_DELETE:
        break;
    }
    work_done(work);
}

static void act_when_finished(struct tasks *tasks, const struct task *task, enum task_action action, struct work *work)
{
    struct task_outcome outcome = task_outcome_of(task);
    if (action == TASK_DELETE)
        write_throttled(tasks, WRITE_DELETE, task, NULL, work);
    else if (action == TASK_RESTATE)
        write_throttled(tasks, WRITE_STATUS, task, task_status_restated(task), work);
    else if (action == TASK_ANNOTATE)
        write_throttled(tasks, WRITE_PATCH, task, task_outcome_patch(&outcome, task->object.name), work);
    else
        work_done(work);
}

static struct task_view observe(const struct task *task, const struct open_task *open)
{
    struct task_view view = {.task = task, .arrived_at = open ? open->arrived_at : 0};
    if (open && open->attempt)
        attempt_observe(open->attempt, &view);
    return view;
}

/* What goes with the cached Task, or NULL if that has finished or gone. */
static struct open_task *follow_cache(struct tasks *tasks, const char *key, const struct task *task)
{
    struct open_task *open = find_open(tasks, key);
    bool unfinished = task && !task_finished(task);
    if (open && (!unfinished || !text_equal(open->task->object.uid, task->object.uid))) {
        drop_attempt(open);
        open_task_free(open);
        open = NULL;
    }
    if (!open)
        return unfinished ? open_task_new(tasks, task) : NULL;
    object_retain(task);
    object_release(open->task);
    open->task = task;
    if (open->attempt)
        attempt_set_task(open->attempt, task);
    mark_seen(open);
    return open;
}

static void reconcile(void *context, const char *key, struct work *work)
{
    struct tasks *tasks = context;
    const struct task *task = informer_get(tasks->runtime->caches.tasks, key);
    struct open_task *open = follow_cache(tasks, key, task);
    if (!task) {
        reconciler_forget(tasks->reconciler, key);
        work_done(work);
        return;
    }
    instant now = clock_wall(tasks->runtime->process);
    struct task_view view = observe(task, open);
    struct task_step step = task_decide(&view, now);
    wake_at(work, step.until, now);
    if (open)
        act(open, step, now, work);
    else
        act_when_finished(tasks, task, step.action, work);
}

/* Events follow what was stored, so each is told once however often its write was tried. */
static void announce(const struct runtime *runtime, const struct task *before, const struct task *after)
{
    const struct task_status *status = &after->status;
    bool moved = before->status.phase != status->phase;
    if (moved && task_finished(after)) {
        series_add(metric_series(runtime->process, &finished_total, task_phase_name(status->phase)), 1);
        log_debug(runtime->process, "task finished", "task", after->object.key, "reason", status->reason);
    }
    if (status->reason && (moved || !text_equal(before->status.reason, status->reason)))
        kube_event(runtime->events, &after->object, task_is_unwanted(after) ? EVENT_NORMAL : EVENT_WARNING,
                   status->reason, "%s", status->message ? status->message : "");
}

static void on_task_changed(void *context, const void *before, const void *after)
{
    struct tasks *tasks = context;
    const struct task *task = after ? after : before;
    reconciler_enqueue(tasks->reconciler, task->object.key);
    if (before && after && !task_lost_its_status(before))
        announce(tasks->runtime, before, after);
}

static void on_slot_granted(void *context, const char *key, struct task_slot *slot)
{
    struct tasks *tasks = context;
    struct open_task *open = find_open(tasks, key);
    open->attempt = attempt_new(tasks->attempts, open->task, open->scheduling, slot);
    reconciler_enqueue(tasks->reconciler, key);
}

static void on_note_found(void *context, struct instance *instance, const struct attempt_note *note)
{
    attempts_stop_orphan(((struct tasks *)context)->attempts, instance, note);
}

static void on_notes_read(void *context, const char *pool_key)
{
    dispatcher_resume_pool(((struct tasks *)context)->scheduling.dispatcher, pool_key);
}

static void collect(struct metrics_collector *collector)
{
    const struct tasks *tasks = container_of(collector, struct tasks, collector);
    struct process *process = tasks->runtime->process;
    size_t running = MIN(attempts_count(tasks->attempts), tasks->open.count);
    series_set(metric_series(process, &tasks_gauge, "Queued"), (double)(tasks->open.count - running));
    series_set(metric_series(process, &tasks_gauge, "Running"), (double)running);
}

/*
 * Some things cannot wait for a Task's first reconcile. Its key must be held before that key's own reconcile finds it
 * idle, and its attempt must be known before the notes on its Pod arrive.
 */
static void inherit(struct tasks *tasks, const struct task *task)
{
    struct open_task *open = open_task_new(tasks, task);
    open->unseen = true;
    tasks->unseen++;
    instant now = clock_wall(tasks->runtime->process);
    struct task_view view = observe(task, open);
    enum task_action action = task_decide(&view, now).action;
    if (action == TASK_ATTACH)
        open->attempt = attempt_attach(tasks->attempts, task, open->scheduling, now);
    else if (action == TASK_QUEUE && task->order.key)
        free(scheduling_queue(open->scheduling, task, now, &(instant){0}));
}

struct tasks *tasks_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers,
                          struct key_holds *holds)
{
    struct tasks *tasks = memory_new(struct tasks);
    tasks->runtime = runtime;
    tasks->reconciler = reconciler_new(runtime, "task", reconcile, tasks);
    tasks->throttle = write_throttle_new(runtime->process, tasks->reconciler);
    tasks->notes = pod_notes_new(runtime, fleet, (struct pod_notes_callbacks){tasks, on_note_found, on_notes_read});
    struct dispatcher *dispatcher = dispatcher_new(
        (struct dispatcher_options){runtime, fleet, tasks->notes, tasks->reconciler, on_slot_granted, tasks});
    tasks->scheduling = (struct scheduling_context){runtime, fleet, holds, dispatcher, tasks->reconciler};
    tasks->attempts = attempts_new(&tasks->scheduling, handlers, tasks->notes);
    map_init(&tasks->open, &runtime->process->hash_seed);
    informer_subscribe(runtime->caches.tasks, &tasks->subscription, on_task_changed, tasks);
    metrics_add_collector(runtime->process, &tasks->collector, collect);
    informer_for_each(task, runtime->caches.tasks, struct task) {
        if (!task_finished(task))
            inherit(tasks, task);
        reconciler_enqueue(tasks->reconciler, task->object.key);
    }
    if (!tasks->unseen)
        dispatcher_open(dispatcher);
    return tasks;
}

bool tasks_wind_down(struct tasks *tasks)
{
    return attempts_wind_down(tasks->attempts) && pod_notes_flush(tasks->notes);
}

void tasks_stop(struct tasks *tasks)
{
    informer_unsubscribe(&tasks->subscription);
    metrics_remove_collector(&tasks->collector);
    metric_reset(tasks->runtime->process, &tasks_gauge);
    attempts_free(tasks->attempts);
    map_for_each(open, &tasks->open, struct open_task, node)
        open_task_free(open);
    list_for_each(write, &tasks->writes, struct task_write, node)
        free(write);
    dispatcher_free(tasks->scheduling.dispatcher);
    write_throttle_free(tasks->throttle);
    pod_notes_free(tasks->notes);
    reconciler_free(tasks->reconciler);
    free(tasks);
}
