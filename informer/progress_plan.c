#include "informer/progress_plan.h"

/* `due` is NEVER if no wait needs the step to start. */
static enum progress_order order(const struct progress_view *view, bool running, bool wanted, instant due,
                                 instant *wake_at)
{
    if (running)
        return wanted && !view->relisting ? PROGRESS_LEAVE : PROGRESS_STOP;
    /* The end of a relist wakes the requester. */
    if (due == NEVER || view->relisting)
        return PROGRESS_LEAVE;
    due = MAX(due, view->paused_until);
    if (due <= view->now)
        return PROGRESS_START;
    *wake_at = *wake_at ? MIN(*wake_at, due) : due;
    return PROGRESS_LEAVE;
}

struct progress_plan progress_decide(const struct progress_view *view)
{
    instant probe_due = NEVER;
    if (view->unprobed_since)
        probe_due = view->unprobed_since;
    else if (view->own_write_since)
        probe_due = view->own_write_since + PROGRESS_PERIOD;

    bool behind = view->behind_since != 0;
    duration audit_after = view->crowded ? PROGRESS_CROWDED_AUDIT_AFTER : PROGRESS_AUDIT_AFTER;
    /* The longer delay is beyond some deadlines. So it runs on when a wait runs out and its owner tries again. */
    instant since = view->crowded && view->unserved_since ? view->unserved_since : view->behind_since;
    instant audit_due = MAX(since + audit_after, view->audited_at + audit_after / 4);

    struct progress_plan plan = {0};
    /* A list runs to its end even if its waits have ended, so that a slow server never has two to answer. */
    plan.probe = order(view, view->probing, true, probe_due, &plan.wake_at);
    bool watch_is_spent = view->bookmarked && behind && !view->relisting;
    plan.watch =
        order(view, view->watching && !watch_is_spent, behind, behind ? view->behind_since : NEVER, &plan.wake_at);
    plan.audit = order(view, view->auditing, true, behind ? audit_due : NEVER, &plan.wake_at);
    return plan;
}

enum progress_probe progress_choose_probe(const struct progress_view *view)
{
    if (view->selective && (!view->counted_at || view->now >= view->counted_at + PROGRESS_RECOUNT_AFTER))
        return PROGRESS_PROBE_COUNT;
    return view->crowded ? PROGRESS_PROBE_VERSION : PROGRESS_PROBE_PAGE;
}
