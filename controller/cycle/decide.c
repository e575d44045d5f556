/* When a cycle may start, and what the status must say first. */
#include "controller/cycle/decide.h"

#include "controller/handler/call.h"

/* Serials are reserved for this long ahead, so that a slow report does not hold the job up. */
#define RESERVE_AHEAD (6 * REPORT_PERIOD)
#define SMALLEST_RESERVE 10

duration cycle_call_timeout(const struct cycle_job *job, const struct handler *handler)
{
    return job->order.timeout ? job->order.timeout : handler->timeout ? handler->timeout : CALL_DEFAULT_TIMEOUT;
}

struct cause *cycle_check(const struct cycle_job *job, const struct pool *pool, duration *call_timeout)
{
    if (job->object.error)
        return cause_format("Invalid", "%s", job->object.error);
    if (!pool)
        return cause_format("UnknownPool", "there is no valid pool named %s", object_key_name(job->pool_key));
    const struct cycle_hook hooks[] = {{true, job->order.handler}, job->pre, job->post};
    *call_timeout = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(hooks); i++) {
        if (!hooks[i].present)
            continue;
        struct cause *obstacle = work_handler_obstacle(pool, hooks[i].handler, i == 0 && job->order.args[0]);
        if (obstacle)
            return obstacle;
        const struct handler *handler = pool_task_handler(pool, hooks[i].handler);
        duration overrun = handler->kind == HANDLER_EXEC ? CALL_EXEC_OVERRUN + handler->stop_grace : 0;
        *call_timeout = MAX(*call_timeout, cycle_call_timeout(job, handler) + overrun);
    }
    if (pool->keys.present && job->mode != CYCLE_STANDALONE && job->mode != CYCLE_BROADCAST)
        return cause_format("ModeNotAllowed",
                            "the pool %s has keys, so it takes only Broadcast, or Standalone on a key",
                            pool->object.name);
    return job->mode == CYCLE_BROADCAST ? NULL : work_key_obstacle(pool, job->order.key);
}

static struct condition running_condition(const struct cycle_view *view, instant now)
{
    /* A job is reported as stopped only once its last cycle is in the counters. */
    if (view->running)
        return condition_of(true, "Running", "");
    if (cycle_is_unwanted(view->job))
        return condition_of(false, "Suspended", "spec.suspend is set");
    if (view->obstacle)
        return condition_failing(view->obstacle);
    if (view->ending)
        return condition_of(false, "ControllerStopped", "the controller is stopping, and the next one will go on");
    if (now < view->waits_until)
        return condition_of(false, "LeaseLost",
                            "the last leader lost the Lease, and its calls are given their timeout to end");
    return condition_of(true, "Running", "");
}

static struct permit recorded_permit(const struct cycle_job *job)
{
    return (struct permit){job->status.reserved_serial, job->status.call_timeout};
}

static struct permit wanted_permit(const struct cycle_view *view, bool runs, instant now)
{
    struct permit recorded = recorded_permit(view->job);
    if (!runs)
        return (struct permit){view->serial, now < view->waits_until ? recorded.call_timeout : 0};
    int64_t ahead = view->job->delay > 0 ? RESERVE_AHEAD / view->job->delay : 0;
    /* The running cycle may have a longer timeout than the spec has now. */
    return (struct permit){view->serial + MAX(ahead, SMALLEST_RESERVE),
                           view->running ? MAX(recorded.call_timeout, view->call_timeout) : view->call_timeout};
}

static bool allows(struct permit permit, const struct cycle_view *view)
{
    return permit.serial > view->serial && permit.call_timeout >= view->call_timeout;
}

struct cycle_plan cycle_decide(const struct cycle_view *view, instant now)
{
    const struct cycle_job *job = view->job;
    struct permit recorded = recorded_permit(job);
    struct cycle_plan plan = {.stop = view->running && cycle_is_unwanted(job),
                              .running = running_condition(view, now),
                              .next_cycle_at = now < view->waits_until ? view->waits_until : NEVER,
                              .next_report_at = NEVER};
    bool runs = plan.running.holds;
    plan.permit = wanted_permit(view, runs, now);

    bool permitted = allows(recorded, view) && (!view->writing || allows(*view->writing, view));
    if (runs && !view->running && permitted) {
        instant due_at = view->ended_at ? view->ended_at + job->delay : now;
        plan.start = now >= due_at;
        plan.next_cycle_at = plan.start ? NEVER : due_at;
    }

    bool outdated = !condition_says(&job->status.running, plan.running) ||
                    job->status.observed_generation != job->object.generation ||
                    (runs ? !permitted : recorded.call_timeout != plan.permit.call_timeout);
    instant report_at = outdated || (!runs && view->unreported) ? now : view->report_at;
    if (!view->writing) {
        report_at = MAX(report_at, view->write_allowed_at);
        plan.report = now >= report_at;
        plan.next_report_at = plan.report ? NEVER : report_at;
    }
    return plan;
}
