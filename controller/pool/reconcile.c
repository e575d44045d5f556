/* Observes one pool, plans, and acts. */
#include "base/text.h"
#include "controller/pool/pass.h"
#include "controller/pool/revisions.h"

#define TICK SECOND
/* Refilling and status writes would slow the writes that new keys wait for, so they wait for a lull, but not long. */
#define LULL 250
#define LONGEST_YIELD SECOND
/* A pool that never stops growing still reports this often. */
#define LONGEST_SILENCE (2 * SECOND)
/* A new revision that shows no problem is given this long, or three times the pool's usual start, to get a pod ready.
 */
#define SHORTEST_PATIENCE (10 * SECOND)
/* Pods that fail are forgiven once others have lasted this much longer than the backoff. */
#define FAILURES_FORGOTTEN_AFTER (30 * SECOND)

static struct headcount headcount_of(const struct group *group, enum age age)
{
    return (struct headcount){count_of(group, age, STANDING_STARTING), count_of(group, age, STANDING_FREE),
                              count_of(group, age, STANDING_BUSY)};
}

/* Retires up to `most`, the newest first, and returns how many. */
static int retire(struct group *group, enum age age, enum standing standing, int most)
{
    int count = MIN(most, count_of(group, age, standing));
    for (int i = 0; i < count; i++)
        instance_retire(list_entry(group->instances[age][standing].last, struct instance, standing_node));
    return count;
}

static void track(struct pass *pass)
{
    struct group *group = pass->group;
    struct sizing *sizing = pass->sizing;
    const struct pool_scaling *scaling = &pass->pool->scaling;
    int present = group->traffic.in_flight + group->traffic.held;
    if (scaling->warm_max == scaling->warm_min)
        group->history.taken = 0;
    if (!sizing->ticked_at && (group->traffic.unread.finished || group->history.taken))
        sizing->ticked_at = pass->now;
    if (sizing->ticked_at && pass->now >= sizing->ticked_at + TICK) {
        double seconds = (double)(pass->now - sizing->ticked_at) / SECOND;
        tracker_tick(&sizing->tracker, &group->traffic.unread, seconds);
        rate_tick(&sizing->claims, group->history.taken, seconds);
        group->traffic.unread = (struct request_totals){0};
        group->history.taken = 0;
        sizing->ticked_at = pass->now;
        pass->load_expired = pass->view.since_work > 0 && pass->view.since_work >= scaling->scale_to_zero_after;
        if (pass->load_expired || rate_padded(&sizing->tracker.finished) + rate_padded(&sizing->claims) < 1e-6) {
            sizing->tracker = (struct tracker){0};
            sizing->claims = (struct rate){0};
            sizing->ticked_at = 0;
        }
    }
    wake_in(pass, "tick", sizing->ticked_at ? sizing->ticked_at + TICK - pass->now : NEVER);
    pass->view.load = sizing->load = tracker_load(&sizing->tracker, present);
    pass->view.spares =
        tracker_spares(&sizing->claims, group->history.start_time, scaling->warm_min, scaling->warm_max);

    /* Growing load uses up spares as claims do. */
    int load_instances = plan_load_instances(pass->pool, sizing->load);
    group->history.taken += (unsigned)MAX(load_instances - sizing->load_instances, 0);
    sizing->load_instances = load_instances;
}

static void follow_revision(struct pass *pass)
{
    struct group *group = pass->group;
    struct sizing *sizing = pass->sizing;
    struct kube_events *events = pass->pools->runtime->events;
    if (!text_equal(sizing->revision, pass->pool->revision)) {
        memcpy(sizing->revision, pass->pool->revision, REVISION_SIZE);
        sizing->rollout_started_at = sizing->rollout_stepped_at = 0;
        sizing->falling_back = false;
        for (int age = 0; age < AGE_COUNT; age++)
            group->history.starts[age].failures = 0;
    }
    int old = 0;
    for (enum standing standing = 0; standing < STANDING_LEAVING; standing++)
        old += count_of(group, AGE_OLD, standing);
    if (old && !sizing->rollout_started_at) {
        sizing->rollout_started_at = pass->wall;
        kube_event(events, &pass->pool->object, EVENT_NORMAL, "RolloutStarted",
                   "Replacing %d instances with revision %s", old, sizing->revision);
    } else if (!old && sizing->rollout_started_at) {
        sizing->rollout_started_at = sizing->rollout_stepped_at = 0;
        kube_event(events, &pass->pool->object, EVENT_NORMAL, "RolloutComplete", "Every instance has revision %s",
                   sizing->revision);
    }
    /* One of the last good revision, or one that has served, is needed if the new revision turns out broken. */
    list_for_each(instance, &group->instances[AGE_OLD][STANDING_STARTING], struct instance, standing_node) {
        bool good = instance->was_ready || text_equal(instance->pod->revision, group->ready_revision);
        if (group_proven(group) || !good)
            instance_retire(instance);
    }
}

static bool current_revision_fails(const struct pass *pass)
{
    const struct group *group = pass->group;
    if (pass->sizing->creates[AGE_CURRENT].refusal || group->history.starts[AGE_CURRENT].failures)
        return true;
    const struct instance *first =
        list_first(&group->instances[AGE_CURRENT][STANDING_STARTING], struct instance, standing_node);
    if (!first)
        return false;
    duration left = first->seen_at + MAX(SHORTEST_PATIENCE, 3 * group->history.start_time) - pass->now;
    wake_in(pass, "fall-back", left > 0 ? left : NEVER);
    return first->pod->problem || left <= 0;
}

/* Not from the start of a rollout, or a pool that wakes from zero would answer with the template that was replaced. */
static void consider_fallback(struct pass *pass)
{
    const struct group *group = pass->group;
    struct sizing *sizing = pass->sizing;
    bool possible = *group->ready_revision && !group_proven(group);
    sizing->falling_back = possible && (sizing->falling_back || current_revision_fails(pass));
    if (sizing->falling_back)
        pass->fallback = revisions_find(pass->pools->revisions, pass->pool, group->ready_revision);
}

static void observe_exceptions(struct pass *pass)
{
    const struct group *group = pass->group;
    struct pool_view *view = &pass->view;
    const struct instance *doubted = list_first(&group->doubted, struct instance, doubted_node);
    view->doubted = doubted != NULL;
    view->doubted_is_free = doubted && doubted->standing == STANDING_FREE;
    view->evacuating = (int)group->evacuating.length;
    list_for_each(instance, &group->evacuating, struct instance, evacuating_node)
        (instance->age == AGE_OLD ? &view->old : &view->current)->free--;
    consider_fallback(pass);
    view->falling_back = pass->fallback != NULL;
}

static void observe(struct pass *pass)
{
    struct group *group = pass->group;
    const struct sizing *sizing = pass->sizing;
    follow_revision(pass);
    int waiting = (int)group->waiting_keys.length + group->demand[DEMAND_TASKS];
    bool working = waiting || total_of(group, STANDING_BUSY) || group->demand[DEMAND_CYCLES] ||
                   group->traffic.in_flight || group->traffic.held;
    pass->view = (struct pool_view){
        .pool = pass->pool,
        .current = headcount_of(group, AGE_CURRENT),
        .old = headcount_of(group, AGE_OLD),
        .draining = total_of(group, STANDING_DRAINING),
        .room = group->room,
        .closed_room = group->closed_room,
        .waiting = waiting,
        .cycles = group->demand[DEMAND_CYCLES] > 0,
        .proven = group_proven(group),
        .replacement_ready = group->history.readied > 0,
        .since_work = working ? 0 : pass->now - group->worked_at,
        .since_rollout = pass->wall - sizing->rollout_started_at,
        .since_step = pass->wall - sizing->rollout_stepped_at,
    };
    pass->view.old.free += pass->view.old.starting;
    observe_exceptions(pass);
    track(pass);
}

static bool roll_out(const struct pass *pass)
{
    struct group *group = pass->group;
    const struct plan *plan = &pass->plan;
    wake_in(pass, "rollout", plan->step_in);
    wake_in(pass, "busy-deadline", plan->deadline_in);
    if (plan->close_old_busy) {
        int closed = retire(group, AGE_OLD, STANDING_BUSY, pass->view.old.busy);
        kube_event(pass->pools->runtime->events, &pass->pool->object, EVENT_WARNING, "BusyDeadlinePassed",
                   "Closing %d busy instances of an old revision", closed);
    }
    if (plan->replace_old) {
        retire(group, AGE_OLD, STANDING_FREE, plan->replace_old);
        pass->sizing->rollout_stepped_at = pass->wall;
        group->history.readied = 0;
    }
    retire(group, AGE_CURRENT, STANDING_STARTING, plan->drop_starting);
    retire(group, AGE_CURRENT, STANDING_FREE, plan->drop_free);
    return plan->close_old_busy || plan->replace_old || plan->drop_starting || plan->drop_free;
}

static bool evacuate(const struct pass *pass)
{
    for (int i = 0; i < pass->plan.evacuate; i++)
        instance_retire(list_first(&pass->group->evacuating, struct instance, evacuating_node));
    return pass->plan.evacuate > 0;
}

static bool scale_down(const struct pass *pass)
{
    struct group *group = pass->group;
    struct surplus *surplus = &pass->sizing->surplus;
    const struct plan *plan = &pass->plan;
    duration delay = pass->pool->scaling.scale_down_delay;
    /* What only a fading average held up has been unneeded since the last work. */
    surplus_set(surplus, plan->surplus_old + plan->surplus_current, pass->load_expired ? group->worked_at : pass->now);
    int due = surplus_take(surplus, pass->now - delay, plan->removable);
    int left = due - retire(group, AGE_CURRENT, STANDING_STARTING, MIN(due, plan->surplus_current));
    int old = MIN(left, plan->surplus_old);
    retire(group, AGE_OLD, STANDING_FREE, old - retire(group, AGE_OLD, STANDING_STARTING, old));
    retire(group, AGE_CURRENT, STANDING_FREE, left - old);
    if (due)
        kube_event(pass->pools->runtime->events, &pass->pool->object, EVENT_NORMAL, "ScaledDown",
                   "Removing %d surplus instances", due);
    wake_in(pass, "scale-down", plan->removable > due ? surplus_oldest(surplus) + delay - pass->now : NEVER);
    wake_in(pass, "scale-to-zero", plan->zero_in);
    return due > 0;
}

/* Whether pods keep failing, and when the next may be made. The first failure is replaced at once. */
static instant after_failures(const struct pass *pass, enum age age)
{
    struct start_history *history = &pass->group->history.starts[age];
    duration backoff = history->failures < 2 ? 0 : MIN(SECOND << MIN(history->failures - 2, 10), 5 * MINUTE);
    instant forgiven_at = history->failed_at + backoff + FAILURES_FORGOTTEN_AFTER;
    if (pass->now >= forgiven_at && !count_of(pass->group, age, STANDING_STARTING))
        history->failures = 0;
    wake_in(pass, age == AGE_OLD ? "forgive-old" : "forgive",
            history->failures && pass->now < forgiven_at ? forgiven_at - pass->now : NEVER);
    return history->failures ? history->failed_at + backoff : 0;
}

/* Whether pods of this age are wanted and may be made now. */
static bool is_due(const struct pass *pass, enum age age, int count)
{
    struct create_history *history = &pass->sizing->creates[age];
    if (!count)
        cause_replace(&history->refusal, NULL);
    instant create_at = after_failures(pass, age);
    create_at = MAX(create_at, history->create_after);
    wake_in(pass, age == AGE_OLD ? "backoff-old" : "backoff",
            count && pass->now < create_at ? create_at - pass->now : NEVER);
    return count && pass->now >= create_at && !pass->pools->runtime->settled;
}

static bool yields_to_claims(const struct pass *pass)
{
    struct sizing *sizing = pass->sizing;
    if (!sizing->yielding_since)
        sizing->yielding_since = pass->now;
    instant until = MIN(pass->group->claimed_at + LULL, sizing->yielding_since + LONGEST_YIELD);
    if (pass->now < until && !pass->view.waiting) {
        wake_in(pass, "lull", until - pass->now);
        return true;
    }
    sizing->yielding_since = 0;
    return false;
}

static void act(struct pass *pass)
{
    struct sizing *sizing = pass->sizing;
    if (evacuate(pass) || roll_out(pass) || scale_down(pass)) {
        work_again(pass->work);
        return;
    }
    if (sizing->growing_since && pass->now >= sizing->growing_since + LONGEST_SILENCE) {
        sizing->growing_since = 0;
        reconciler_enqueue(pass->pools->reconciler, pass->group->key);
        pool_report_status(pass);
        return;
    }
    if (yields_to_claims(pass)) {
        work_done(pass->work);
        return;
    }
    bool old = is_due(pass, AGE_OLD, pass->plan.create_old);
    if (is_due(pass, AGE_CURRENT, pass->plan.create) || old) {
        sizing->growing_since = sizing->growing_since ? sizing->growing_since : pass->now;
        growth_start(pass->pools, pass->group, old ? pass->fallback : NULL,
                     old ? pass->plan.create_old : pass->plan.create, pass->work);
    } else {
        sizing->growing_since = 0;
        pool_report_status(pass);
    }
}

/* The rollout's clocks come from the status, so a new term goes on where the last one was. */
static struct sizing *sizing_new(const struct pool *pool)
{
    struct sizing *sizing = memory_new(struct sizing);
    memcpy(sizing->revision, pool->status.revision, REVISION_SIZE);
    sizing->rollout_started_at = pool->status.rollout_started_at;
    sizing->rollout_stepped_at = pool->status.rollout_stepped_at;
    return sizing;
}

void pool_reconcile(void *context, const char *key, struct work *work)
{
    struct pools *pools = context;
    const struct pool *pool = informer_get(pools->runtime->caches.pools, key);
    struct group *group = fleet_group(pools->fleet, key);
    if (!pool || pool->object.error || !group) {
        reconciler_forget(pools->reconciler, key);
        if (pool && pool->object.error)
            pool_report_invalid(pools, pool, work);
        else
            work_done(work);
        return;
    }
    if (!group->sizing)
        group->sizing = sizing_new(pool);
    struct pass pass = {pools,
                        work,
                        pool,
                        group,
                        group->sizing,
                        .now = clock_monotonic(pools->runtime->process),
                        .wall = clock_wall(pools->runtime->process)};
    observe(&pass);
    pass.plan = plan_pool(&pass.view);
    pass.sizing->desired = pass.plan.desired;
    act(&pass);
}
