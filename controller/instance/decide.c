#include "controller/instance/decide.h"

static struct instance_step step(enum instance_action action)
{
    return (struct instance_step){action, NEVER};
}

static struct instance_step wait_until(instant wall)
{
    return (struct instance_step){INSTANCE_WAIT, wall};
}

instant instance_failover_at(const struct pod *pod, const struct pool *pool)
{
    if (pod->ready || !pod->readiness_changed_at || pool->keys.failover_after == NEVER)
        return NEVER;
    /* The transition time is cut to whole seconds. */
    return pod->readiness_changed_at + SECOND + pool->keys.failover_after;
}

enum instance_state instance_decide_state(const struct instance_view *view)
{
    if (view->retiring)
        return INSTANCE_DRAINING;
    if (view->tenants)
        return INSTANCE_BUSY;
    return view->ready || view->pod->ledger.state != INSTANCE_STARTING ? INSTANCE_IDLE : INSTANCE_STARTING;
}

/* It may only have lost its label, which matters unless it was on its way out and held nothing. */
static struct instance_step step_when_missing(const struct instance_view *view)
{
    bool ending = view->pod->object.deleting || view->pool_deleted;
    return step(view->pod->stopped || (ending && !view->tenants) ? INSTANCE_FORGET : INSTANCE_CONFIRM_GONE);
}

static struct instance_step step_when_draining(const struct instance_view *view, instant wall)
{
    instant deadline = view->pod->ledger.draining_since + view->pool->scaling.drain_timeout;
    if (view->discarding)
        return step(INSTANCE_DELETE);
    if (view->pins)
        return step(INSTANCE_WAIT);
    if (wall >= deadline)
        return step(INSTANCE_DELETE);
    if (view->open_tenants)
        return wait_until(deadline);
    if (!view->pool->gateway.present)
        return step(INSTANCE_DELETE);
    if (!view->gateways_listed)
        return step(INSTANCE_LIST_GATEWAYS);
    return view->gateways_let_go ? step(INSTANCE_DELETE) : wait_until(deadline);
}

struct instance_step instance_decide(const struct instance_view *view, instant wall)
{
    const struct pod *pod = view->pod;
    if (view->missing)
        return step_when_missing(view);
    if (pod->stopped)
        return step(view->pool && !pod->object.deleting ? INSTANCE_DELETE : INSTANCE_WAIT);
    /* An orphan is left alone, unless only its end can free a key. */
    if (!view->pool && !pod->object.deleting && view->tenants && !view->open_tenants)
        return step(INSTANCE_DELETE);
    if (pod->object.deleting || !view->pool || view->pool_deleted)
        return step(view->ledger_outdated ? INSTANCE_WRITE_LEDGER : INSTANCE_WAIT);
    /* No gateway sends anything to a pod that is labelled as starting, and the delete is conditional on that. */
    if (view->retiring && pod->ledger.state == INSTANCE_STARTING && !view->tenants && !view->pins)
        return step(INSTANCE_DELETE);
    if (view->ledger_outdated || pod->ledger.state != instance_decide_state(view) ||
        (view->retiring && !pod->ledger.draining_since))
        return step(INSTANCE_WRITE_LEDGER);
    if (view->retiring)
        return step_when_draining(view, wall);
    instant failover_at = view->tenants ? instance_failover_at(pod, view->pool) : NEVER;
    return wall >= failover_at ? step(INSTANCE_RETIRE) : wait_until(failover_at);
}
