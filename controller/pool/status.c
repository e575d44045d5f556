/* Judges a Pool's conditions, compares them with what it shows, and encodes them. */
#include "controller/pool/status.h"

#include "api/names.h"
#include "base/text.h"
#include "controller/fleet/pool_state.h"

#include <math.h>
#include <stdio.h>

const struct cause status_pool_full = {REASON_POOL_FULL, "the pool is full: it has reached maxInstances"};

static struct condition judge_readiness(const struct pool_summary *summary, const struct pool_view *view,
                                        const struct plan *plan, const struct cause *problem)
{
    const struct pool_scaling *scaling = &view->pool->scaling;
    int promised = MAX(1, MAX(scaling->min_instances, scaling->warm_min));
    if (problem)
        return condition_failing(problem);
    if (summary->counts.ready < MIN(plan->desired, promised))
        return condition_of(false, "Starting", "waiting for instances to be ready");
    if (plan->full)
        return condition_of(true, status_pool_full.reason, status_pool_full.message);
    return condition_of(true, summary->counts.instances ? "Ready" : "ScaledToZero", "");
}

static void judge_rollout(struct pool_summary *summary, const struct pool_view *view, const struct cause *problem)
{
    const struct pool_rollout *rollout = &view->pool->rollout;
    summary->stalls_in = NEVER;
    if (!summary->rollout_started_at) {
        summary->progressing = condition_of(false, "Complete", "every instance has the current template");
        return;
    }
    if (view->proven && !view->old.free) {
        summary->progressing = condition_of(true, "WaitingForOldInstances", "old instances go when they are empty");
        return;
    }
    duration left = view->since_step < view->since_rollout
                        ? rollout->delay + rollout->progress_deadline - view->since_step
                        : rollout->progress_deadline - view->since_rollout;
    if (left <= 0 && (problem || view->current.starting)) {
        summary->progressing = condition_of(false, "ProgressDeadlineExceeded",
                                            problem ? problem->message : "new instances have not become ready");
        return;
    }
    summary->stalls_in = left > 0 ? left : NEVER;
    summary->progressing = condition_of(true, "RollingOut", "replacing old instances");
}

/* Having no old instance is not enough: a template that is wanted must also have worked. */
static struct condition judge_rolled_out(const struct pool_summary *summary, const struct pool_view *view,
                                         const struct cause *problem)
{
    const struct condition *progressing = &summary->progressing;
    if (summary->rollout_started_at)
        return condition_of(false, progressing->reason, progressing->message);
    if (view->proven)
        return condition_of(true, progressing->reason, progressing->message);
    if (!summary->counts.desired)
        return condition_of(true, "ScaledToZero", "no instance is wanted, so the current template has not been tried");
    return problem ? condition_failing(problem)
                   : condition_of(false, "Starting", "no instance of the current template has been ready yet");
}

void status_judge(struct pool_summary *summary, const struct pool_view *view, const struct plan *plan,
                  const struct cause *problem)
{
    summary->ready = judge_readiness(summary, view, plan, problem);
    summary->available = summary->counts.ready ? condition_of(true, "InstancesReady", "")
                         : plan->desired       ? condition_of(false, "NoInstanceReady", "no instance is ready")
                                               : condition_of(true, "ScaledToZero", "");
    judge_rollout(summary, view, problem);
    summary->rolled_out = judge_rolled_out(summary, view, problem);
}

static struct condition kept_or_invalid(const struct condition *condition)
{
    return condition->present ? *condition : condition_of(false, "Invalid", "");
}

struct pool_summary status_of_invalid(const struct pool *pool)
{
    const struct pool_status *status = &pool->status;
    return (struct pool_summary){
        .counts = status->counts,
        .waiting = status->waiting,
        .load = status->load,
        .revision = status->revision,
        .ready_revision = status->ready_revision,
        .rollout_started_at = status->rollout_started_at,
        .rollout_stepped_at = status->rollout_stepped_at,
        .ready = condition_of(false, "Invalid", pool->object.error),
        .available = kept_or_invalid(&status->available),
        .progressing = kept_or_invalid(&status->progressing),
        .rolled_out = condition_of(false, "Invalid", pool->object.error),
        .disruption_ready = status->disruption_ready,
    };
}

/* Coarse, so that a fading average does not rewrite the status for minutes. */
static double shown_load(double load)
{
    return load < 10 ? round(load * 10) / 10 : round(fmin(load, 1e9));
}

enum status_change status_compare(const struct pool *pool, const struct pool_summary *summary)
{
    const struct pool_status *status = &pool->status;
    if (summary->disruption_ready.reason ? !condition_says(&status->disruption_ready, summary->disruption_ready)
                                         : status->disruption_ready.present)
        return STATUS_CONDITIONS;
    if (status->observed_generation != pool->object.generation || !condition_says(&status->ready, summary->ready) ||
        !condition_says(&status->available, summary->available) ||
        !condition_says(&status->progressing, summary->progressing) ||
        !condition_says(&status->rolled_out, summary->rolled_out) || !status->has_selector ||
        !text_equal(status->revision, summary->revision) ||
        !text_equal(status->ready_revision, summary->ready_revision) ||
        status->rollout_started_at != summary->rollout_started_at ||
        status->rollout_stepped_at != summary->rollout_stepped_at)
        return STATUS_CONDITIONS;
    if (memcmp(&status->counts, &summary->counts, sizeof status->counts) != 0)
        return STATUS_COUNTS;
    if (status->waiting.keys != summary->waiting.keys || status->waiting.tasks != summary->waiting.tasks)
        return STATUS_WAITING;
    return fabs(status->load - shown_load(summary->load)) > 0.01 ? STATUS_LOAD : STATUS_SAME;
}

cJSON *status_json(const struct pool *pool, const struct pool_summary *summary, instant wall)
{
    const struct pool_counts *counts = &summary->counts;
    int64_t generation = pool->object.generation;
    char load[32];
    snprintf(load, sizeof load, "%.10g", shown_load(summary->load));
    AUTO_FREE char *selector = text_format(LABEL_POOL "=%s", pool->object.name);
    cJSON *json = cJSON_CreateObject();
    json_set_integer(json, "observedGeneration", generation);
    json_set_integer(json, "instances", counts->instances);
    json_set_integer(json, "ready", counts->ready);
    json_set_integer(json, "idle", counts->idle);
    json_set_integer(json, "busy", counts->busy);
    json_set_integer(json, "draining", counts->draining);
    json_set_integer(json, "resources", counts->resources);
    json_set_integer(json, "desired", counts->desired);
    json_set_integer(json, "waitingKeys", summary->waiting.keys);
    json_set_integer(json, "queuedTasks", summary->waiting.tasks);
    json_set_string(json, "selector", selector);
    json_set_string(json, "load", load);
    json_set_string(json, "revision", summary->revision);
    json_set_string(json, "readyRevision", *summary->ready_revision ? summary->ready_revision : NULL);
    if (summary->rollout_started_at) {
        json_set_time(json_member(json, "rollout"), "startedAt", summary->rollout_started_at);
        json_set_time(json_member(json, "rollout"), "lastStepAt", summary->rollout_stepped_at);
    } else {
        json_set_string(json, "rollout", NULL);
    }
    condition_append(json, "Ready", summary->ready, &pool->status.ready, generation, wall);
    condition_append(json, "Available", summary->available, &pool->status.available, generation, wall);
    condition_append(json, "Progressing", summary->progressing, &pool->status.progressing, generation, wall);
    condition_append(json, "RolledOut", summary->rolled_out, &pool->status.rolled_out, generation, wall);
    if (summary->disruption_ready.reason)
        condition_append(json, "DisruptionReady", summary->disruption_ready, &pool->status.disruption_ready, generation,
                         wall);
    return json;
}
