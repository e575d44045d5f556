#include "controller/task/tasks.h"

#include "base/log.h"
#include "base/text.h"
#include "controller/handler/handler_client.h"
#include "controller/runtime/write.h"
#include "controller/task/state.h"

static const struct metric tasks_gauge = {"berth_tasks", "Tasks that have not finished.", METRIC_GAUGE, {"phase"}};
static const struct metric finished_total = {
    "berth_tasks_finished_total", "Tasks that finished.", METRIC_COUNTER, {"phase"}};
static const struct metric wait_seconds = {"berth_task_wait_seconds", "From a Task's arrival to its first attempt.",
                                           METRIC_HISTOGRAM};

/* A reconcile that waits for its write. */
struct pending {
    struct list_node node;
    struct tasks *tasks;
    struct work *work;
    struct chore_lane *lane; /* or NULL */
};

void entry_enqueue(const struct entry *entry)
{
    reconciler_enqueue(entry->tasks->reconciler, entry->task->object.key);
}

static struct entry *entry_new(struct tasks *tasks, const struct task *task)
{
    struct entry *entry = memory_new(struct entry);
    instant created_at = task->object.created_at;
    instant now = clock_wall(tasks->runtime->process);
    entry->tasks = tasks;
    entry->key = text_copy(task->object.key);
    entry->task = object_retain(task);
    /* The creation time is cut to whole seconds, and a queueTimeout must not end early. */
    entry->arrived_at = MAX(created_at, MIN(now, created_at + SECOND));
    entry->ticket = (struct ticket){.created_at = created_at, .sequence = strtoull(task->object.version, NULL, 10)};
    map_insert(&tasks->entries, &entry->node, entry->key);
    return entry;
}

static void mark_seen(struct entry *entry)
{
    if (entry->unseen && --entry->tasks->unseen == 0)
        timer_start(&entry->tasks->dispatch, 0);
    entry->unseen = false;
}

static void entry_free(struct entry *entry)
{
    mark_seen(entry);
    if (entry->attempt)
        attempt_drop(entry->attempt);
    line_leave(entry);
    line_release_key(entry);
    map_remove(&entry->tasks->entries, &entry->node);
    object_release(entry->task);
    free(entry->fetch_failure);
    free(entry->key);
    free(entry);
}

static void pending_free(struct pending *pending)
{
    list_remove(&pending->node);
    free(pending);
}

static void on_written(void *context, enum write_outcome outcome, const char *message)
{
    struct pending *pending = context;
    struct tasks *tasks = pending->tasks;
    struct entry *entry = map_get(&tasks->entries, work_key(pending->work), struct entry, node);
    if (pending->lane)
        chore_end(pending->lane);
    /* A Task whose take is refused must not keep a slot through its backoff. */
    if (outcome == WRITE_REFUSED && entry && entry->attempt && entry->attempt->stage == STAGE_SEATED)
        attempt_drop(entry->attempt);
    if (outcome == WRITE_REFUSED)
        work_failed(pending->work, message);
    else
        work_again(pending->work);
    pending_free(pending);
}

static void start_write(struct tasks *tasks, struct write write, struct work *work, struct chore_lane *lane)
{
    struct pending *pending = memory_new(struct pending);
    *pending = (struct pending){.tasks = tasks, .work = work, .lane = lane};
    list_append(&tasks->writes, &pending->node);
    write_start(tasks->runtime, write, on_written, pending);
}

static void write_attempt(const struct entry *entry, cJSON *status, struct work *work)
{
    struct tasks *tasks = entry->tasks;
    start_write(tasks, (struct write){WRITE_STATUS, tasks->runtime->caches.tasks, entry->task, status}, work, NULL);
}

static void write_chore(struct tasks *tasks, enum write_kind kind, const struct task *task, cJSON *body,
                        struct work *work)
{
    struct write write = {kind, tasks->runtime->caches.tasks, task, body, .background = kind != WRITE_STATUS};
    struct chore_lane *lane = chore_begin(&tasks->chores, task, write.background);
    if (lane) {
        start_write(tasks, write, work, lane);
        return;
    }
    cJSON_Delete(body);
    work_done(work);
}

static void wake_at(struct tasks *tasks, const struct task *task, instant at, instant now)
{
    reconciler_after(tasks->reconciler, task->object.key, "timeout", at ? at - now : NEVER);
}

static void line_up(struct entry *entry, instant until, instant now, struct work *work)
{
    instant look_again_at = 0;
    AUTO_FREE struct cause *obstacle = NULL;
    if (now < entry->fetch_again_at)
        look_again_at = entry->fetch_again_at;
    else
        obstacle = line_join(entry, now, &look_again_at);
    if (!obstacle && entry->fetch_failure && entry->task->input_omitted)
        obstacle = cause_format("InputUnreadable", "cannot read its payload and arguments: %s", entry->fetch_failure);
    if (look_again_at && (!until || look_again_at < until))
        wake_at(entry->tasks, entry->task, look_again_at, now);
    if (task_status_explains(entry->task, obstacle))
        work_done(work);
    else
        write_chore(entry->tasks, WRITE_STATUS, entry->task, task_status_waiting(entry->task, obstacle, now), work);
}

static struct cause *explain_queue_timeout(const struct entry *entry)
{
    const struct condition *cause = &entry->task->status.scheduled;
    return cause_format(REASON_QUEUE_TIMEOUT, "it did not start within %s: %s",
                        duration_format(entry->task->queue_timeout).text,
                        cause->present && !cause->holds ? cause->message : "no instance had a free slot");
}

static void reject(struct entry *entry, const char *reason, instant now, struct work *work)
{
    const struct task *task = entry->task;
    AUTO_FREE struct cause *why = text_equal(reason, REASON_QUEUE_TIMEOUT) ? explain_queue_timeout(entry)
                                  : task_is_unwanted(task) ? cause_format(reason, "it was cancelled while it waited")
                                                           : cause_format(reason, "%s", task->object.error);
    line_leave(entry);
    write_chore(entry->tasks, WRITE_STATUS, task, task_status_rejected(task, reason, why->message, now), work);
}

static void take(struct entry *entry, instant now, struct work *work)
{
    line_leave(entry);
    cJSON *status = task_status_taken(entry->task, attempt_prepare_take(entry->attempt, now));
    write_attempt(entry, status, work);
}

static void record(struct entry *entry, struct work *work)
{
    const struct outcome *outcome = &entry->attempt->outcome;
    enum task_sequel sequel = task_sequel(entry->task, outcome->kind, outcome->instance_left);
    write_attempt(entry, task_status_ended(entry->tasks->runtime->process, entry->task, outcome, sequel), work);
}

static struct task_view observe(const struct task *task, const struct entry *entry)
{
    const struct attempt *attempt = entry ? entry->attempt : NULL;
    struct task_view view = {.task = task, .arrived_at = entry ? entry->arrived_at : 0};
    if (attempt) {
        view.stage = attempt->stage;
        view.status_is_ours = attempt_is_in_status(attempt, task);
        view.seat_holds = attempt->stage == STAGE_SEATED && attempt_seat_holds(attempt);
        view.lacks_input = attempt_lacks_input(attempt);
        view.key_closed = view.status_is_ours && attempt_key_closed(attempt);
        view.has_location = attempt->location != NULL;
    }
    return view;
}

static void act(struct entry *entry, struct task_step step, instant now, struct work *work)
{
    switch (step.action) {
    case TASK_LINE_UP:
        line_up(entry, step.until, now, work);
        return;
    case TASK_TAKE:
        take(entry, now, work);
        return;
    case TASK_NOTE_LOCATION:
        write_attempt(entry, task_status_located(entry->attempt->location), work);
        return;
    case TASK_RECORD:
        record(entry, work);
        return;
    case TASK_REJECT:
        reject(entry, step.reason, now, work);
        return;
    case TASK_RESTORE:
        line_leave(entry);
        write_chore(entry->tasks, WRITE_STATUS, entry->task, task_status_restored(entry->task), work);
        return;
    case TASK_ATTACH:
        line_leave(entry);
        attempt_attach(entry, now);
        work_again(work);
        return;
    case TASK_DROP:
        attempt_drop(entry->attempt);
        work_again(work);
        return;
    case TASK_STAND_BY:
        line_leave(entry);
        line_release_key(entry);
        break;
    case TASK_FETCH:
        attempt_fetch_input(entry->attempt);
        break;
    case TASK_CALL:
        if (entry->task->status.attempts == 1)
            series_observe(metric_series(entry->tasks->runtime->process, &wait_seconds, NULL),
                           (double)MAX(now - entry->arrived_at, 0) / SECOND);
        attempt_call(entry->attempt);
        break;
    case TASK_STOP:
        attempt_stop(entry->attempt);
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
        write_chore(tasks, WRITE_DELETE, task, NULL, work);
    else if (action == TASK_RESTATE)
        write_chore(tasks, WRITE_STATUS, task, task_status_restated(task), work);
    else if (action == TASK_ANNOTATE)
        write_chore(tasks, WRITE_PATCH, task, task_outcome_patch(&outcome, task->object.name), work);
    else
        work_done(work);
}

/* The entry that goes with the cached Task, or NULL if that has finished or gone. */
static struct entry *refresh_entry(struct tasks *tasks, const char *key, const struct task *task)
{
    struct entry *entry = map_get(&tasks->entries, key, struct entry, node);
    bool open = task && !task_finished(task);
    if (entry && (!open || !text_equal(entry->task->object.uid, task->object.uid))) {
        entry_free(entry);
        entry = NULL;
    }
    if (!entry)
        return open ? entry_new(tasks, task) : NULL;
    object_retain(task);
    object_release(entry->task);
    entry->task = task;
    mark_seen(entry);
    return entry;
}

static void reconcile(void *context, const char *key, struct work *work)
{
    struct tasks *tasks = context;
    const struct task *task = informer_get(tasks->runtime->caches.tasks, key);
    struct entry *entry = refresh_entry(tasks, key, task);
    if (!task) {
        reconciler_forget(tasks->reconciler, key);
        work_done(work);
        return;
    }
    instant now = clock_wall(tasks->runtime->process);
    struct task_view view = observe(task, entry);
    struct task_step step = task_decide(&view, now);
    wake_at(tasks, task, step.until, now);
    if (entry)
        act(entry, step, now, work);
    else
        act_when_finished(tasks, task, step.action, work);
}

/* Events follow what was stored, so each is told once however often its write was tried. */
static void announce(struct tasks *tasks, const struct task *before, const struct task *after)
{
    const struct task_status *status = &after->status;
    bool moved = before->status.phase != status->phase;
    if (moved && task_finished(after)) {
        series_add(metric_series(tasks->runtime->process, &finished_total, task_phase_name(status->phase)), 1);
        log_debug(tasks->runtime->process, "task finished", "task", after->object.key, "reason", status->reason);
    }
    if (status->reason && (moved || !text_equal(before->status.reason, status->reason)))
        kube_event(tasks->runtime->events, &after->object, task_is_unwanted(after) ? EVENT_NORMAL : EVENT_WARNING,
                   status->reason, "%s", status->message ? status->message : "");
}

static void on_task_changed(void *context, const void *before, const void *after)
{
    struct tasks *tasks = context;
    const struct task *task = after ? after : before;
    reconciler_enqueue(tasks->reconciler, task->object.key);
    if (before && after && !task_lost_its_status(before))
        announce(tasks, before, after);
}

static void collect(struct metrics_collector *collector)
{
    const struct tasks *tasks = container_of(collector, struct tasks, collector);
    size_t running = MIN(tasks->attempts.length, tasks->entries.count);
    series_set(metric_series(tasks->runtime->process, &tasks_gauge, "Queued"),
               (double)(tasks->entries.count - running));
    series_set(metric_series(tasks->runtime->process, &tasks_gauge, "Running"), (double)running);
}

static void inherit(struct tasks *tasks, const struct task *task)
{
    struct entry *entry = entry_new(tasks, task);
    entry->unseen = true;
    tasks->unseen++;
    /* Keys must be held before their first reconcile finds them idle, and attempts known before the notes are read. */
    instant now = clock_wall(tasks->runtime->process);
    struct task_view view = observe(task, entry);
    enum task_action action = task_decide(&view, now).action;
    if (action == TASK_ATTACH)
        attempt_attach(entry, now);
    else if (action == TASK_LINE_UP && task->order.key)
        free(line_join(entry, now, &(instant){0}));
}

static void on_note_found(void *context, struct instance *instance, const struct attempt_note *note)
{
    attempt_stop_orphan(context, instance, note);
}

static void on_notes_read(void *context, const char *pool_key)
{
    dispatch_resume(context, pool_key);
}

struct tasks *tasks_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers,
                          struct resources *resources)
{
    struct tasks *tasks = memory_new(struct tasks);
    tasks->runtime = runtime;
    tasks->fleet = fleet;
    tasks->handlers = handlers;
    tasks->resources = resources;
    tasks->reconciler = reconciler_new(runtime, "task", reconcile, tasks);
    tasks->inputs.runtime = runtime;
    struct map *maps[] = {&tasks->entries, &tasks->sources,      &tasks->routes,
                          &tasks->servers, &tasks->inputs.pools, &tasks->chores.lanes};
    tasks->notes = notes_new(runtime, fleet, (struct notes_listener){tasks, on_note_found, on_notes_read});
    tasks->chores = (struct chores){runtime->process, tasks->reconciler};
    for (size_t i = 0; i < ARRAY_LENGTH(maps); i++)
        map_init(maps[i], &runtime->process->hash_seed);
    dispatch_start(tasks);
    informer_subscribe(runtime->caches.tasks, &tasks->subscription, on_task_changed, tasks);
    metrics_add_collector(runtime->process, &tasks->collector, collect);
    informer_for_each(task, runtime->caches.tasks, struct task) {
        if (!task_finished(task))
            inherit(tasks, task);
        reconciler_enqueue(tasks->reconciler, task->object.key);
    }
    return tasks;
}

bool tasks_wind_down(struct tasks *tasks)
{
    list_for_each(attempt, &tasks->attempts, struct attempt, node)
        attempt_give_back_if_unstarted(attempt);
    list_for_each(attempt, &tasks->attempts, struct attempt, node) {
        if (!attempt_can_be_handed_over(attempt))
            return false;
    }
    return notes_flush(tasks->notes);
}

void tasks_stop(struct tasks *tasks)
{
    informer_unsubscribe(&tasks->subscription);
    metrics_remove_collector(&tasks->collector);
    metric_reset(tasks->runtime->process, &tasks_gauge);
    list_for_each(attempt, &tasks->attempts, struct attempt, node)
        attempt_free(attempt);
    map_for_each(entry, &tasks->entries, struct entry, node)
        entry_free(entry);
    list_for_each(pending, &tasks->writes, struct pending, node)
        pending_free(pending);
    dispatch_stop(tasks);
    chores_clear(&tasks->chores);
    notes_free(tasks->notes);
    reconciler_free(tasks->reconciler);
    free(tasks);
}
