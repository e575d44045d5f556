/* Works out the wanted size from demand and spares, and then the creates and drains that lead there. */
#include "controller/pool/plan.h"

#include <math.h>

static int clamp(int value, int least, int most)
{
    return MAX(least, MIN(value, most));
}

int plan_load_instances(const struct pool *pool, double load)
{
    if (!pool_serves_requests(pool))
        return 0;
    return (int)fmin(ceil(load / pool->scaling.max_instance_load), pool->scaling.max_instances);
}

/* Instances for the keys or Tasks that the busy ones have no room for. */
static int needed_for_waiting(const struct pool_view *view)
{
    const struct pool *pool = view->pool;
    int each = MAX(pool->keys.present ? pool->keys.per_instance : pool->tasks.per_instance, 1);
    return (MAX(view->waiting - view->room, 0) + each - 1) / each;
}

/* If busy instances have room that new work may not use, one more than maxInstances is allowed. Else work could wait
 * for ever. */
static int most_for_tenants(const struct pool_view *view)
{
    return view->pool->scaling.max_instances + (view->closed_room > 0);
}

/* How many instances of the current revision there should be, beside the old ones that still count. */
static int current_target(const struct pool_view *view, int wanted, int for_waiting)
{
    int old = view->old.free + view->old.busy;
    int most = most_for_tenants(view);
    if (view->falling_back)
        return wanted > 0;
    /* One extra new instance is started before the next old one goes. */
    int target = MAX(wanted - old + (view->old.free > 0), 0);
    if (view->proven)
        return MAX(target, MIN(view->current.busy + for_waiting, most - view->old.busy));
    /* A revision needs one instance to prove itself. */
    return old && wanted ? MAX(target, 1) : target;
}

static void plan_rollout(struct plan *plan, const struct pool_view *view, int wanted, int target)
{
    const struct pool *pool = view->pool;
    int old = view->old.free + view->old.busy;
    if (!view->proven)
        return;
    if (view->old.busy) {
        plan->close_old_busy = view->since_rollout >= pool->rollout.busy_deadline;
        plan->deadline_in = plan->close_old_busy ? NEVER : pool->rollout.busy_deadline - view->since_rollout;
    }
    if (!view->old.free)
        return;
    /* Old spares take no work any more, so they give way at once to work that maxInstances would keep waiting. */
    if (view->waiting)
        plan->replace_old = clamp(target + old - pool->scaling.max_instances - 1, 0, view->old.free);
    if (view->since_step < pool->rollout.delay) {
        plan->step_in = pool->rollout.delay - view->since_step;
        return;
    }
    /* With keys or Tasks, a replacement counts even if work took it at once. With requests, it must still be there. */
    bool covered = view->current.free + view->current.busy + old > wanted;
    if (covered || (view->replacement_ready && !pool_serves_requests(pool)))
        plan->replace_old = MAX(plan->replace_old, 1);
}

struct plan plan_pool(const struct pool_view *view)
{
    const struct pool_scaling *scaling = &view->pool->scaling;
    int for_waiting = needed_for_waiting(view);
    int for_tenants = view->current.busy + view->old.busy + for_waiting;
    int for_load = plan_load_instances(view->pool, view->load);
    int needed = MAX(for_tenants, MAX(for_load, (int)view->cycles));
    int spares = view->doubted ? MAX(view->spares, 1) + view->doubted_is_free : view->spares;
    int wanted = clamp(needed + spares, scaling->min_instances, scaling->max_instances);

    int old = view->old.free + view->old.busy;
    int current = view->current.starting + view->current.free + view->current.busy;
    int target = current_target(view, wanted, for_waiting);
    bool replacing = view->old.free || (view->old.busy && !view->proven) || view->falling_back || view->evacuating;
    int limit = MAX(scaling->max_instances + (replacing && !view->waking), most_for_tenants(view));
    int spare_count = current - view->current.busy + view->old.free + view->evacuating;
    int leaving = view->draining + view->evacuating;
    bool keep_last =
        !wanted && current + old && scaling->max_instances && view->since_work < scaling->scale_to_zero_after;
    struct plan plan = {
        .desired = wanted + keep_last,
        .full = for_tenants > most_for_tenants(view) && for_waiting,
        .create = MAX(MIN(target - current, limit - current - old - leaving), 0),
        .evacuate = clamp(current - view->current.starting + old + view->evacuating - wanted, 0, view->evacuating),
        .surplus_old = clamp(old - wanted, 0, view->old.free),
        .surplus_current = clamp(current - target, 0, current - view->current.busy),
        .removable = current + old - keep_last,
        .make_room = view->waking ? clamp(current + old + view->evacuating + view->closing - limit, 0, spare_count) : 0,
        .zero_in = keep_last ? scaling->scale_to_zero_after - view->since_work : NEVER,
        .step_in = NEVER,
        .deadline_in = NEVER,
    };
    /*
     * An earlier rollout may have used up the extra instance. A revision must still get its try, or no deadline would
     * ever apply. That pod goes again once it is ready, and is not made while waiting work would take it.
     */
    bool tried = old > scaling->max_instances + 1; /* for an earlier revision, whose pod is still there */
    if (!view->proven && !current && target && !view->waiting && !view->waking && !leaving && old >= limit && !tried)
        plan.create = 1;
    if (!view->proven && tried && view->old.busy > scaling->max_instances)
        plan.replace_old = view->old.free - view->old.starting; /* one that is starting goes when it is ready */
    if (view->proven && view->old.busy > scaling->max_instances)
        plan.drop_free = view->current.free;
    if (view->falling_back) {
        /* One pod of the failing revision stays, to show its cause and to find out when that has gone. */
        plan.drop_starting = MAX(view->current.starting - 1, 0);
        int kept = old + view->current.busy; /* a waking key's pod can be of either revision */
        plan.create_old = MAX(MIN(wanted - kept, limit - 1 - kept - leaving + (view->evacuating > 0)), 0);
    }
    plan_rollout(&plan, view, wanted, target);
    return plan;
}
