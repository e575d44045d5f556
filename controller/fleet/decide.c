/* The steps of an instance, from the most pressing case to the least. */
#include "controller/fleet/decide.h"

/* How long an empty instance may stay unready. A container that restarts once is back within the shorter time. */
#define UNREADY_PATIENCE (15 * SECOND)
#define UNREADY_PATIENCE_WHILE_WORK_WAITS (3 * SECOND)
/* No event tells an instance that work has begun to wait, so an unready one is looked at this often. */
#define UNREADY_CHECK SECOND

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

/* Open requests share the time with `close`, if there is one. */
static int count_shares(const struct pool *pool)
{
    return pool->keys.close.kind == HANDLER_NONE ? 1 : 2;
}

duration instance_drain_patience(const struct pool *pool)
{
    return pool->scaling.drain_timeout / count_shares(pool);
}

instant instance_requests_end_at(const struct pod *pod, const struct pool *pool, instant deletion_seen_at)
{
    int shares = count_shares(pool);
    instant drained_at = pod->ledger.draining_since;
    instant end = drained_at ? drained_at + instance_drain_patience(pool) : NEVER;
    if (!pod->object.deleting)
        return end;
    /* Without `close`, the app has its whole grace period to finish them. With it, SIGTERM may be the end. */
    int seconds = shares > 1 && pod->sleep_seconds ? MIN(pod->sleep_seconds, pod->grace_seconds) : pod->grace_seconds;
    /*
     * The time of the deletion is cut to whole seconds, which could cost a short window's requests all of their share.
     * A leader that saw it within that second knows better. If not, and with `close`, requests err on the short side.
     */
    bool seen_in_time = deletion_seen_at > pod->deleted_at && deletion_seen_at < pod->deleted_at + SECOND;
    instant deleted_at = shares == 1 ? pod->deleted_at + SECOND : seen_in_time ? deletion_seen_at : pod->deleted_at;
    return MIN(end, deleted_at + seconds * SECOND / shares);
}

static instant evacuate_at(const struct instance_view *view)
{
    return view->cordoned_since ? view->cordoned_since + view->pool->disruption.deadline : NEVER;
}

enum mark instance_decide_mark(const struct instance_view *view, instant wall)
{
    if (!view->pool || !view->pool->disruption.present)
        return MARK_NONE;
    const struct pool_disruption *disruption = &view->pool->disruption;
    /* Without Nodes no deadline would start, and a drain would never end. */
    bool sees_nodes =
        view->node_access == CACHE_PENDING ? view->pod->marks.protected : view->node_access == CACHE_READY;
    return disruption->protect_busy && sees_nodes && view->open_tenants && wall < evacuate_at(view) ? MARK_PROTECTED
                                                                                                    : MARK_EVICTABLE;
}

enum instance_state instance_decide_state(const struct instance_view *view)
{
    if (view->draining)
        return INSTANCE_DRAINING;
    if (view->tenants)
        return view->waking ? INSTANCE_STARTING : INSTANCE_BUSY;
    return view->ready || view->pod->ledger.state != INSTANCE_STARTING ? INSTANCE_IDLE : INSTANCE_STARTING;
}

/* A Pod also leaves the cache when it loses its label. That is checked, unless it was empty and on its way out. */
static struct instance_step step_when_missing(const struct instance_view *view)
{
    bool ending = view->pod->object.deleting || view->pool_deleted;
    return step(view->pod->stopped || (ending && !view->tenants) ? INSTANCE_FORGET : INSTANCE_CONFIRM_GONE);
}

/* Keys close only when the gateways have let go of them, and that takes a fresh list of the gateways. */
static bool keys_wait_for_gateways(const struct instance_view *view)
{
    const struct pool *pool = view->pool;
    return pool && pool->keys.present && pool_uses_gateways(pool) && view->open_tenants && !view->gateways_listed;
}

static struct instance_step step_when_draining(const struct instance_view *view, instant wall)
{
    instant deadline = view->pod->ledger.draining_since + view->pool->scaling.drain_timeout;
    if (view->discarding)
        return step(INSTANCE_DELETE);
    if (wall < deadline && keys_wait_for_gateways(view))
        return step(INSTANCE_LIST_GATEWAYS);
    if (view->pins)
        return step(INSTANCE_WAIT);
    if (wall >= deadline)
        return step(INSTANCE_DELETE);
    if (view->open_tenants)
        return wait_until(deadline);
    if (!pool_uses_gateways(view->pool))
        return step(INSTANCE_DELETE);
    if (!view->gateways_listed)
        return step(INSTANCE_LIST_GATEWAYS);
    return view->gateways_let_go ? step(INSTANCE_DELETE) : wait_until(deadline);
}

static struct instance_step step_when_staying(const struct instance_view *view, instant wall)
{
    instant failover_at = view->tenants ? instance_failover_at(view->pod, view->pool) : NEVER;
    if (wall >= failover_at)
        return step(INSTANCE_FAIL_OVER);
    if (wall >= evacuate_at(view))
        return step(INSTANCE_EVACUATE);
    instant next = MIN(failover_at, evacuate_at(view));
    if (view->tenants || !view->unready_for)
        return wait_until(next);
    if (view->unready_for >= (view->work_waits ? UNREADY_PATIENCE_WHILE_WORK_WAITS : UNREADY_PATIENCE))
        return step(INSTANCE_REPLACE);
    return wait_until(MIN(next, wall + UNREADY_CHECK));
}

/* Whether it can be deleted without the label `draining`, which warns the gateways. The delete is conditional on what
 * the Pod shows. */
static bool needs_no_drain(const struct instance_view *view)
{
    if (view->tenants || view->pins)
        return false;
    return view->pod->ledger.state == INSTANCE_STARTING || (view->refused && !pool_serves_requests(view->pool));
}

static bool is_outdated(const struct instance_view *view, instant wall)
{
    const struct pod *pod = view->pod;
    return view->ledger_outdated || pod->ledger.state != instance_decide_state(view) ||
           (view->draining && !pod->ledger.draining_since) || pod->ledger.cordoned_since != view->cordoned_since ||
           (!pod->stamped && pod->ledger.state != INSTANCE_STARTING) ||
           !marks_show(pod->marks, instance_decide_mark(view, wall));
}

struct instance_step instance_decide(const struct instance_view *view, instant wall)
{
    const struct pod *pod = view->pod;
    if (view->missing)
        return step_when_missing(view);
    if (pod->stopped)
        return step((view->pool || view->copy || pod->volume) && !pod->object.deleting ? INSTANCE_DELETE
                                                                                       : INSTANCE_WAIT);
    /* A pod without a Pool is left alone, unless it is a restored copy, or only its end can free a key or a volume. */
    bool in_the_way = view->stuck_tenants || (pod->volume && pod->ledger.used && !view->tenants);
    if (!view->pool && !pod->object.deleting && (view->copy || (in_the_way && !view->open_tenants)))
        return step(INSTANCE_DELETE);
    /* Without a Pool no deadline would ever end its protection. */
    if (!view->pool && !pod->object.deleting && pod->marks.protected)
        return step(INSTANCE_WRITE_LEDGER);
    if (pod->object.deleting && !view->ledger_outdated && keys_wait_for_gateways(view))
        return step(INSTANCE_LIST_GATEWAYS);
    if (pod->object.deleting || !view->pool || view->pool_deleted)
        return step(view->ledger_outdated ? INSTANCE_WRITE_LEDGER : INSTANCE_WAIT);
    if (view->draining && needs_no_drain(view))
        return step(INSTANCE_DELETE);
    if (is_outdated(view, wall))
        return step(INSTANCE_WRITE_LEDGER);
    if (!view->draining)
        return step_when_staying(view, wall);
    struct instance_step next = step_when_draining(view, wall);
    if (pod->marks.protected)
        next.wake_at = MIN(next.wake_at, evacuate_at(view));
    return next;
}
