/* Composes a Pool's status, and paces its writes. */
#include "controller/pool/status_writer.h"

#include "base/text.h"
#include "controller/fleet/instance.h"
#include "controller/pool/status.h"
#include "controller/runtime/write.h"

#define OBSTACLE_PAUSE_PER_KEY 50
/* Every key and Task waits for a moment. Only a number that stays wrong for this long is worth a write of its own. */
#define WAITING_PATIENCE SECOND

struct status_writer {
    const struct runtime *runtime;
    struct pool_state *state;
    instant written_at, obstacle_set_at; /* monotonic */
    instant waiting_differs_since;       /* the same, or 0 while the status has the right numbers */
};

struct status_writer *status_writer_new(const struct runtime *runtime, struct pool_state *state)
{
    struct status_writer *writer = memory_new(struct status_writer);
    *writer = (struct status_writer){runtime, state};
    return writer;
}

void status_writer_free(struct status_writer *writer)
{
    free(writer);
}

/* The caller frees it. */
static struct cause *find_problem(const struct pool_state *state, const struct pool_findings *findings)
{
    const struct instance *troubled = pool_state_first_in(state, SET_TROUBLED);
    if (findings->create_refusal)
        return cause_copy(findings->create_refusal);
    if (troubled)
        return instance_describe_trouble(troubled);
    for (enum revision_age age = 0; age < AGE_COUNT; age++) {
        const struct start_failures *starts = pool_state_start_failures(state, age);
        if (starts->count >= 2) {
            AUTO_FREE char *message = text_format("pods keep failing: %s", starts->cause->message);
            return cause_new(starts->cause->reason, message);
        }
    }
    return NULL;
}

static struct condition judge_disruption(const struct pool *pool, const struct pool_findings *findings)
{
    if (!pool->disruption.present)
        return (struct condition){0};
    if (findings->node_access == CACHE_PENDING)
        return pool->status.disruption_ready;
    if (findings->node_access == CACHE_REFUSED)
        return condition_of(false, "NodesForbidden",
                            "the controller may not watch Nodes, so cordons are ignored and no instance is "
                            "protected: a drain evicts busy instances at once");
    if (pool->disruption.protect_busy && !findings->has_budget)
        return condition_of(false, "NoBudget",
                            "the pool has no PodDisruptionBudget, so busy instances can be evicted: see its "
                            "Events, and the controller's permissions");
    return condition_of(true, "WatchingNodes", "");
}

static struct pool_summary summarize(const struct pool_state *state, const struct pool_findings *findings,
                                     const struct cause *problem)
{
    const struct pool_view *view = findings->view;
    const struct pool_figures *figures = pool_state_figures(state);
    struct pool_summary summary = {
        .counts = {.instances = pool_state_instance_count(state) - pool_state_total(state, PHASE_TERMINATING),
                   .ready = pool_state_set_size(state, SET_SERVING),
                   .idle = pool_state_total(state, PHASE_FREE),
                   .busy = pool_state_total(state, PHASE_BUSY),
                   .draining = view->draining,
                   .resources = findings->resources,
                   .desired = findings->plan->desired},
        .waiting = {figures->demand[DEMAND_KEYS], figures->queued_tasks},
        .load = view->load,
        .revision = view->pool->revision,
        .ready_revision = pool_state_ready_revision(state),
        .rollout_started_at = findings->rollout.started_at,
        .rollout_stepped_at = findings->rollout.stepped_at,
        .disruption_ready = judge_disruption(view->pool, findings),
    };
    status_judge(&summary, view, findings->plan, problem);
    return summary;
}

static void write_status(const struct runtime *runtime, const struct pool *pool, const struct pool_summary *summary,
                         struct work *work)
{
    const struct condition *ready = &summary->ready;
    const struct condition *progressing = &summary->progressing;
    if (!ready->holds && !text_equal(ready->reason, "Starting") && !condition_says(&pool->status.ready, *ready))
        kube_event(runtime->events, &pool->object, EVENT_WARNING, ready->reason, "%s", ready->message);
    if (text_equal(progressing->reason, "ProgressDeadlineExceeded") && pool->status.progressing.holds)
        kube_event(runtime->events, &pool->object, EVENT_WARNING, progressing->reason, "%s", progressing->message);
    cJSON *status = status_json(pool, summary, clock_wall(runtime->process));
    write_and_finish(runtime, (struct write){WRITE_STATUS, runtime->caches.pools, pool, status}, work);
}

/* Each change rewrites the status of every waiting key. So the more of them wait, the longer one cause stands. */
static void tell_waiting_keys(struct status_writer *writer, const struct cause *cause, instant now,
                              const struct work *work)
{
    if (cause_equal(pool_state_obstacle(writer->state), cause))
        return;
    duration waiting = pool_state_figures(writer->state)->demand[DEMAND_KEYS];
    duration pause = writer->obstacle_set_at + waiting * OBSTACLE_PAUSE_PER_KEY - now;
    if (writer->obstacle_set_at && pause > 0) {
        work_after(work, "obstacle", pause);
        return;
    }
    writer->obstacle_set_at = now;
    pool_state_set_obstacle(writer->state, cause);
}

static duration pause_before_write(struct status_writer *writer, enum status_change change, instant now)
{
    static const duration pauses[] = {[STATUS_LOAD] = 5 * SECOND, [STATUS_COUNTS] = 500, [STATUS_CONDITIONS] = 100};
    if (change != STATUS_WAITING) {
        writer->waiting_differs_since = 0;
        return change == STATUS_SAME ? NEVER : writer->written_at + pauses[change] - now;
    }
    if (!writer->waiting_differs_since)
        writer->waiting_differs_since = now;
    return MAX(writer->waiting_differs_since, writer->written_at) + WAITING_PATIENCE - now;
}

void status_writer_report(struct status_writer *writer, const struct pool_findings *findings, struct work *work)
{
    const struct pool_view *view = findings->view;
    const struct plan *plan = findings->plan;
    instant now = clock_monotonic(writer->runtime->process);
    AUTO_FREE struct cause *problem = find_problem(writer->state, findings);
    struct pool_summary summary = summarize(writer->state, findings, problem);
    tell_waiting_keys(writer, problem || !plan->full ? problem : &status_pool_full, now, work);
    bool growing = !problem && !plan->full && (plan->create || view->current.starting);
    pool_state_set_overflowing(writer->state, view->waiting && !growing);
    work_after(work, "progress", summary.stalls_in);

    duration pause = pause_before_write(writer, status_compare(view->pool, &summary), now);
    work_after(work, "status", pause > 0 ? pause : NEVER);
    if (pause > 0) {
        work_done(work);
        return;
    }
    writer->written_at = now;
    write_status(writer->runtime, view->pool, &summary, work);
}

void status_report_invalid(const struct runtime *runtime, const struct pool *pool, struct work *work)
{
    struct pool_summary summary = status_of_invalid(pool);
    if (status_compare(pool, &summary) == STATUS_CONDITIONS)
        write_status(runtime, pool, &summary, work);
    else
        work_done(work);
}
