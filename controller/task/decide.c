/* The steps of a Task, phase by phase. */
#include "controller/task/decide.h"

static struct task_step step(enum task_action action)
{
    return (struct task_step){.action = action};
}

static struct task_step reject(const char *reason)
{
    return (struct task_step){.action = TASK_REJECT, .reason = reason};
}

static struct task_step step_when_finished(const struct task_view *view, instant now)
{
    const struct task *task = view->task;
    instant expires_at = MAX(task->status.finished_at, task->object.created_at) + task->ttl_after_finished;
    if (task->object.deleting)
        return step(TASK_WAIT);
    if (now >= expires_at)
        return step(TASK_DELETE);
    if (task->status.observed_generation < task->object.generation)
        return (struct task_step){TASK_RESTATE, expires_at};
    bool annotated = task->recorded.finished_at == task_outcome_of(task).finished_at;
    return (struct task_step){annotated ? TASK_WAIT : TASK_ANNOTATE, expires_at};
}

static struct task_step step_with_slot(const struct task_view *view, bool runnable)
{
    if (view->stage != STAGE_HAS_SLOT || !view->slot_is_usable || !runnable)
        return step(TASK_DROP);
    return step(view->lacks_input ? TASK_FETCH : TASK_START);
}

static struct task_step step_when_queued(const struct task_view *view, instant now)
{
    const struct task *task = view->task;
    instant queued_at = task->status.retry_at ? task->status.retry_at : view->arrived_at;
    instant gives_up_at = task->queue_timeout == NEVER ? 0 : queued_at + task->queue_timeout;
    bool runnable = !task_is_unwanted(task) && !task->object.error;
    if (view->stage != STAGE_NONE)
        return step_with_slot(view, runnable && !task_lost_its_status(task));
    if (task_lost_its_status(task))
        return step(TASK_RESTORE);
    if (!runnable)
        return reject(task_is_unwanted(task) ? REASON_CANCELLED : REASON_INVALID_TASK);
    if (now < task->status.retry_at)
        return (struct task_step){TASK_BACK_OFF, task->status.retry_at};
    if (gives_up_at && now >= gives_up_at)
        return reject(REASON_QUEUE_TIMEOUT);
    return (struct task_step){TASK_QUEUE, gives_up_at};
}

static struct task_step step_when_running(const struct task_view *view)
{
    if (view->stage == STAGE_NONE)
        return step(TASK_ATTACH);
    if (!view->status_is_ours)
        return step(TASK_DROP);
    if (view->stage == STAGE_ENDED)
        return step(TASK_RECORD);
    if (view->has_location && !view->task->status.location)
        return step(TASK_NOTE_LOCATION);
    if (task_is_unwanted(view->task) || view->key_closed)
        return step(TASK_STOP);
    return step(view->stage == STAGE_HAS_SLOT ? TASK_CALL : TASK_WAIT);
}

struct task_step task_decide(const struct task_view *view, instant now)
{
    if (task_finished(view->task))
        return step_when_finished(view, now);
    return view->task->status.phase == TASK_QUEUED ? step_when_queued(view, now) : step_when_running(view);
}

enum task_sequel task_sequel(const struct task *task, enum call_outcome outcome, bool instance_left)
{
    if (outcome == CALL_SUCCEEDED)
        return SEQUEL_SUCCEED;
    if (outcome == CALL_NOT_STARTED && instance_left)
        return SEQUEL_REQUEUE;
    return !task_is_unwanted(task) && task->status.attempts <= task->retries ? SEQUEL_RETRY : SEQUEL_FAIL;
}
