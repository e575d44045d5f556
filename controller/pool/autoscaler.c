/* Feeds the fleet's running totals into fading averages, once a second while there is anything to track. */
#include "controller/pool/autoscaler.h"

#include "controller/fleet/instance.h"
#include "controller/pool/surplus.h"
#include "controller/pool/tracker.h"

#define TICK SECOND

struct autoscaler {
    const struct runtime *runtime;
    struct pool_state *state;
    struct tracker tracker;
    struct rate claims;
    instant ticked_at;              /* monotonic; 0 while there is nothing to track */
    struct request_totals requests; /* the fleet's totals at the last tick */
    unsigned taken_seen;            /* the fleet's count at the last look */
    unsigned taken;                 /* spares that were used up since the last tick */
    double load;
    int load_instances;
    bool load_expired; /* the last look dropped the averages, because `scaleToZeroAfter` had passed */
    struct surplus surplus;
};

struct autoscaler *autoscaler_new(const struct runtime *runtime, struct pool_state *state)
{
    struct autoscaler *autoscaler = memory_new(struct autoscaler);
    *autoscaler = (struct autoscaler){runtime, state};
    return autoscaler;
}

void autoscaler_free(struct autoscaler *autoscaler)
{
    surplus_set(&autoscaler->surplus, 0, 0);
    free(autoscaler);
}

static void tick(struct autoscaler *autoscaler, const struct pool_view *view, struct request_totals totals, instant now)
{
    double seconds = (double)(now - autoscaler->ticked_at) / SECOND;
    struct request_totals recent = request_totals_since(totals, autoscaler->requests);
    tracker_tick(&autoscaler->tracker, &recent, seconds);
    rate_tick(&autoscaler->claims, autoscaler->taken, seconds);
    autoscaler->requests = totals;
    autoscaler->taken = 0;
    autoscaler->ticked_at = now;
    autoscaler->load_expired = view->since_work > 0 && view->since_work >= view->pool->scaling.scale_to_zero_after;
    if (autoscaler->load_expired ||
        rate_padded(&autoscaler->tracker.finished) + rate_padded(&autoscaler->claims) < 1e-6) {
        autoscaler->tracker = (struct tracker){0};
        autoscaler->claims = (struct rate){0};
        autoscaler->ticked_at = 0;
    }
}

void autoscaler_observe(struct autoscaler *autoscaler, struct pool_view *view, const struct work *work)
{
    const struct pool_figures *figures = pool_state_figures(autoscaler->state);
    const struct pool_scaling *scaling = &view->pool->scaling;
    instant now = clock_monotonic(autoscaler->runtime->process);
    autoscaler->load_expired = false;
    autoscaler->taken += figures->taken - autoscaler->taken_seen;
    autoscaler->taken_seen = figures->taken;
    if (scaling->warm_max == scaling->warm_min)
        autoscaler->taken = 0;
    if (!autoscaler->ticked_at && (figures->requests.finished > autoscaler->requests.finished || autoscaler->taken))
        autoscaler->ticked_at = now;
    if (autoscaler->ticked_at && now >= autoscaler->ticked_at + TICK)
        tick(autoscaler, view, figures->requests, now);
    work_after(work, "tick", autoscaler->ticked_at ? autoscaler->ticked_at + TICK - now : NEVER);
    view->load = autoscaler->load = tracker_load(&autoscaler->tracker, figures->in_flight + figures->held);
    view->spares = tracker_spares(&autoscaler->claims, figures->start_time, scaling->warm_min, scaling->warm_max);

    /* Growing load uses up spares as claims do. */
    int load_instances = plan_load_instances(view->pool, view->load);
    autoscaler->taken += (unsigned)MAX(load_instances - autoscaler->load_instances, 0);
    autoscaler->load_instances = load_instances;
}

/* Those that are not ready go first, and old ones before current ones. */
static void drain_surplus(struct pool_state *state, const struct plan *plan, int count)
{
    int left = count - instances_drain_newest(state, AGE_CURRENT, PHASE_STARTING, MIN(count, plan->surplus_current));
    int old = MIN(left, plan->surplus_old);
    int old_starting = instances_drain_newest(state, AGE_OLD, PHASE_STARTING, old);
    instances_drain_newest(state, AGE_OLD, PHASE_FREE, old - old_starting);
    instances_drain_newest(state, AGE_CURRENT, PHASE_FREE, left - old);
}

bool autoscaler_scale_down(struct autoscaler *autoscaler, const struct plan *plan, const struct work *work)
{
    const struct pool *pool = pool_state_pool(autoscaler->state);
    struct surplus *surplus = &autoscaler->surplus;
    duration delay = pool->scaling.scale_down_delay;
    instant now = clock_monotonic(autoscaler->runtime->process);
    /* An instance that only a fading average kept has been surplus since the last work. */
    instant since = autoscaler->load_expired ? pool_state_figures(autoscaler->state)->worked_at : now;
    surplus_set(surplus, plan->surplus_old + plan->surplus_current, since);
    int due = surplus_take(surplus, now - delay, plan->removable);
    drain_surplus(autoscaler->state, plan, due);
    if (due)
        kube_event(autoscaler->runtime->events, &pool->object, EVENT_NORMAL, "ScaledDown",
                   "Removing %d surplus instances", due);
    work_after(work, "scale-down", plan->removable > due ? surplus_oldest(surplus) + delay - now : NEVER);
    work_after(work, "scale-to-zero", plan->zero_in);
    return due > 0;
}

double autoscaler_load(const struct autoscaler *autoscaler)
{
    return autoscaler->load;
}
