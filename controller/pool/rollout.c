/* Keeps a rollout's clocks, and drains the instances that the plan replaces. */
#include "controller/pool/rollout.h"

#include "base/text.h"
#include "controller/fleet/instance.h"

/* A new revision that shows no problem has this long to get a pod ready, or three times the pool's usual start. */
#define SHORTEST_PATIENCE (10 * SECOND)

struct rollout {
    const struct runtime *runtime;
    struct pool_state *state;
    char revision[REVISION_SIZE];
    struct rollout_times times;
    unsigned readied_at_step; /* the fleet's count at the last step */
    bool falling_back;
};

struct rollout *rollout_new(const struct runtime *runtime, struct pool_state *state)
{
    const struct pool_status *status = &pool_state_pool(state)->status;
    struct rollout *rollout = memory_new(struct rollout);
    *rollout = (struct rollout){runtime, state, .times = {status->rollout_started_at, status->rollout_stepped_at}};
    memcpy(rollout->revision, status->revision, REVISION_SIZE);
    return rollout;
}

void rollout_free(struct rollout *rollout)
{
    free(rollout);
}

/* One that has served, or is of the last good revision, is kept in case the new revision turns out broken. */
static void drain_old_starting(struct pool_state *state)
{
    for (struct instance *instance = pool_state_first(state, AGE_OLD, PHASE_STARTING), *next; instance;
         instance = next) {
        next = instance_next(instance);
        bool good = instance_was_ready(instance) ||
                    text_equal(instance_pod(instance)->revision, pool_state_ready_revision(state));
        if (pool_state_is_proven(state) || !good)
            instance_drain(instance);
    }
}

void rollout_follow(struct rollout *rollout)
{
    const struct runtime *runtime = rollout->runtime;
    const struct pool *pool = pool_state_pool(rollout->state);
    if (!text_equal(rollout->revision, pool->revision)) {
        memcpy(rollout->revision, pool->revision, REVISION_SIZE);
        rollout->times = (struct rollout_times){0};
        rollout->falling_back = false;
    }
    int old = 0;
    for (enum instance_phase phase = 0; phase < PHASE_TERMINATING; phase++)
        old += pool_state_count(rollout->state, AGE_OLD, phase);
    if (old && !rollout->times.started_at) {
        rollout->times.started_at = clock_wall(runtime->process);
        kube_event(runtime->events, &pool->object, EVENT_NORMAL, "RolloutStarted",
                   "Replacing %d instances with revision %s", old, pool->revision);
    } else if (!old && rollout->times.started_at) {
        rollout->times = (struct rollout_times){0};
        kube_event(runtime->events, &pool->object, EVENT_NORMAL, "RolloutComplete", "Every instance has revision %s",
                   pool->revision);
    }
    drain_old_starting(rollout->state);
}

void rollout_observe(const struct rollout *rollout, struct pool_view *view)
{
    instant wall = clock_wall(rollout->runtime->process);
    view->proven = pool_state_is_proven(rollout->state);
    view->replacement_ready = pool_state_figures(rollout->state)->readied != rollout->readied_at_step;
    view->since_rollout = wall - rollout->times.started_at;
    view->since_step = wall - rollout->times.stepped_at;
}

static bool current_revision_fails(const struct rollout *rollout, const struct work *work)
{
    if (pool_state_start_failures(rollout->state, AGE_CURRENT)->count)
        return true;
    const struct instance *first = pool_state_first(rollout->state, AGE_CURRENT, PHASE_STARTING);
    if (!first)
        return false;
    duration patience = MAX(SHORTEST_PATIENCE, 3 * pool_state_figures(rollout->state)->start_time);
    duration left = instance_seen_at(first) + patience - clock_monotonic(rollout->runtime->process);
    work_after(work, "fall-back", left > 0 ? left : NEVER);
    return instance_pod(first)->problem || left <= 0;
}

/* It waits for a failure. Otherwise a pool that wakes from zero would answer with the template that was replaced. */
bool rollout_falls_back(struct rollout *rollout, bool creates_refused, const struct work *work)
{
    bool possible = *pool_state_ready_revision(rollout->state) && !pool_state_is_proven(rollout->state);
    rollout->falling_back =
        possible && (rollout->falling_back || creates_refused || current_revision_fails(rollout, work));
    return rollout->falling_back;
}

bool rollout_step(struct rollout *rollout, const struct plan *plan, const struct work *work)
{
    struct pool_state *state = rollout->state;
    work_after(work, "rollout", plan->step_in);
    work_after(work, "busy-deadline", plan->deadline_in);
    if (plan->close_old_busy) {
        int closed = instances_drain_newest(state, AGE_OLD, PHASE_BUSY, pool_state_count(state, AGE_OLD, PHASE_BUSY));
        kube_event(rollout->runtime->events, &pool_state_pool(state)->object, EVENT_WARNING, "BusyDeadlinePassed",
                   "Closing %d busy instances of an old revision", closed);
    }
    if (plan->replace_old) {
        instances_drain_newest(state, AGE_OLD, PHASE_FREE, plan->replace_old);
        rollout->times.stepped_at = clock_wall(rollout->runtime->process);
        rollout->readied_at_step = pool_state_figures(state)->readied;
    }
    instances_drain_newest(state, AGE_CURRENT, PHASE_STARTING, plan->drop_starting);
    instances_drain_newest(state, AGE_CURRENT, PHASE_FREE, plan->drop_free);
    return plan->close_old_busy || plan->replace_old || plan->drop_starting || plan->drop_free;
}

struct rollout_times rollout_times(const struct rollout *rollout)
{
    return rollout->times;
}
