/* Tells users how a pool is: through its status, its Events and the keys that wait for it. */
#include "base/text.h"
#include "controller/pool/pass.h"
#include "controller/pool/policies.h"
#include "controller/pool/status.h"
#include "controller/runtime/write.h"

#define OBSTACLE_PAUSE_PER_KEY 50

/* The caller frees it. */
static struct cause *find_problem(const struct pass *pass)
{
    const struct group *group = pass->group;
    const struct instance *troubled = list_first(&group->troubled, struct instance, troubled_node);
    for (int age = 0; age < AGE_COUNT; age++) {
        if (pass->sizing->creates[age].refusal)
            return cause_copy(pass->sizing->creates[age].refusal);
    }
    if (troubled)
        return instance_describe_trouble(troubled);
    for (int age = 0; age < AGE_COUNT; age++) {
        const struct start_history *starts = &group->history.starts[age];
        if (starts->failures >= 2) {
            AUTO_FREE char *message = text_format("pods keep failing: %s", starts->failure->message);
            return cause_new(starts->failure->reason, message);
        }
    }
    return NULL;
}

static struct condition judge_disruption(const struct pass *pass)
{
    const struct pool *pool = pass->pool;
    enum cache_access nodes = fleet_node_access(pass->group->fleet);
    if (!pool->disruption.present)
        return (struct condition){0};
    if (nodes == CACHE_PENDING)
        return pool->status.disruption_ready;
    if (nodes == CACHE_REFUSED)
        return condition_of(false, "NodesForbidden",
                            "the controller may not watch Nodes, so cordons are ignored and no instance is "
                            "protected: a drain evicts busy instances at once");
    if (pool->disruption.protect_busy && !policies_cover(pass->pools->budgets, pool))
        return condition_of(false, "NoBudget",
                            "the pool has no PodDisruptionBudget, so busy instances can be evicted: see its "
                            "Events, and the controller's permissions");
    return condition_of(true, "WatchingNodes", "");
}

static struct pool_report compose_report(const struct pass *pass, const struct cause *problem)
{
    const struct group *group = pass->group;
    struct pool_report report = {
        .counts = {.ready = (int)group->serving.length,
                   .idle = total_of(group, STANDING_FREE),
                   .busy = total_of(group, STANDING_BUSY),
                   .draining = pass->view.draining,
                   .resources = (int)informer_index_count(pass->pools->resources_by_pool, group->key),
                   .desired = pass->plan.desired},
        .load = pass->view.load,
        .revision = pass->pool->revision,
        .ready_revision = group->ready_revision,
        .rollout_started_at = pass->sizing->rollout_started_at,
        .rollout_stepped_at = pass->sizing->rollout_stepped_at,
        .disruption_ready = judge_disruption(pass),
    };
    for (enum standing standing = 0; standing < STANDING_LEAVING; standing++)
        report.counts.instances += total_of(group, standing);
    status_judge(&report, &pass->view, &pass->plan, problem);
    return report;
}

static void write_status(struct pools *pools, const struct pool *pool, const struct pool_report *report,
                         struct work *work)
{
    const struct runtime *runtime = pools->runtime;
    const struct condition *ready = &report->ready;
    const struct condition *progressing = &report->progressing;
    if (!ready->holds && !text_equal(ready->reason, "Starting") && !condition_says(&pool->status.ready, *ready))
        kube_event(runtime->events, &pool->object, EVENT_WARNING, ready->reason, "%s", ready->message);
    if (text_equal(progressing->reason, "ProgressDeadlineExceeded") && pool->status.progressing.holds)
        kube_event(runtime->events, &pool->object, EVENT_WARNING, progressing->reason, "%s", progressing->message);
    struct write write = {WRITE_STATUS, runtime->caches.pools, pool,
                          status_json(pool, report, clock_wall(runtime->process))};
    write_and_finish(runtime, write, work);
}

/* Each change rewrites the status of every waiting key, so the more of them wait, the longer one cause stands. */
static void tell_waiting_keys(const struct pass *pass, const struct cause *cause)
{
    struct group *group = pass->group;
    if (cause_equal(group->obstacle, cause))
        return;
    duration pause =
        pass->sizing->obstacle_set_at + (duration)group->waiting_keys.length * OBSTACLE_PAUSE_PER_KEY - pass->now;
    if (pass->sizing->obstacle_set_at && pause > 0) {
        wake_in(pass, "obstacle", pause);
        return;
    }
    pass->sizing->obstacle_set_at = pass->now;
    group_set_obstacle(group, cause);
}

void pool_report_status(const struct pass *pass)
{
    static const duration pauses[] = {[STATUS_LOAD] = 5 * SECOND, [STATUS_COUNTS] = 500, [STATUS_CONDITIONS] = 100};
    AUTO_FREE struct cause *problem = find_problem(pass);
    struct pool_report report = compose_report(pass, problem);
    tell_waiting_keys(pass, problem || !pass->plan.full ? problem : &status_pool_full);
    bool growing = !problem && !pass->plan.full && (pass->plan.create || pass->view.current.starting);
    group_set_overflowing(pass->group, pass->view.waiting && !growing);
    wake_in(pass, "progress", report.stalls_in);

    enum status_change change = status_compare(pass->pool, &report);
    duration pause = change == STATUS_SAME ? NEVER : pass->sizing->status_written_at + pauses[change] - pass->now;
    wake_in(pass, "status", pause > 0 ? pause : NEVER);
    if (pause > 0) {
        work_done(pass->work);
        return;
    }
    pass->sizing->status_written_at = pass->now;
    write_status(pass->pools, pass->pool, &report, pass->work);
}

void pool_report_invalid(struct pools *pools, const struct pool *pool, struct work *work)
{
    struct pool_report report = status_of_invalid(pool);
    if (status_compare(pool, &report) == STATUS_CONDITIONS)
        write_status(pools, pool, &report, work);
    else
        work_done(work);
}
