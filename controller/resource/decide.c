#include "controller/resource/decide.h"

#include "base/text.h"

static struct resource_step step(enum resource_action action)
{
    return (struct resource_step){action, .idle_at = NEVER, .lifetime_at = NEVER, .retry_at = NEVER, .renew_at = NEVER};
}

static struct resource_step step_write(struct resource_status status, const char *reason, const char *message)
{
    struct resource_step next = step(RESOURCE_WRITE_STATUS);
    next.status = status;
    next.ready = (struct verdict){status.phase == RESOURCE_READY, reason, message};
    return next;
}

/* Keeps the phase, and writes only if the condition or the generation has changed. */
static struct resource_step step_report(const struct resource_view *view, const char *reason, const char *message)
{
    const struct resource *resource = view->resource;
    struct resource_step next = step_write(resource->status, reason, message);
    if (condition_says(&resource->status.ready, next.ready) &&
        resource->status.observed_generation == resource->object.generation)
        next.action =
            resource->owned || !view->pool || view->pool_gone || resource->object.error || resource->object.deleting
                ? RESOURCE_WAIT
                : RESOURCE_ADOPT;
    return next;
}

static struct resource_step step_keep(const struct resource_view *view)
{
    const struct condition *ready = &view->resource->status.ready;
    return ready->present ? step_report(view, ready->reason, ready->message) : step(RESOURCE_WAIT);
}

/* What outlasts a binding. */
static struct resource_status unbound(const struct resource_view *view, enum resource_phase phase)
{
    const struct resource_status *status = &view->resource->status;
    struct resource_status next = {.phase = phase, .epoch = status->epoch};
    if (phase == RESOURCE_PENDING) {
        next.failures = status->failures;
        next.retry_at = status->retry_at;
        next.idle_checked_at = status->idle_checked_at;
    }
    return next;
}

static struct resource_status bound(const struct resource_view *view, enum resource_phase phase, instant now)
{
    const struct binding_view *binding = view->binding;
    const struct resource_status *status = &view->resource->status;
    /* Constructing again after a restart is no activity, and starts no new lifetime. */
    instant bound_at = status->bound_at || phase != RESOURCE_READY ? status->bound_at : now;
    return (struct resource_status){
        .phase = phase,
        .instance = (char *)binding->instance,
        .instance_uid = (char *)binding->instance_uid,
        .epoch = binding->epoch,
        .restarts = binding->restarts,
        .bound_at = bound_at,
        .idle_checked_at = status->idle_checked_at,
        .closing_at = phase == RESOURCE_CLOSING ? now : 0,
        .failures = phase == RESOURCE_READY ? 0 : status->failures,
    };
}

/* Closes it in order to bind it again. */
static struct resource_step step_move(const struct resource_view *view, instant now, const char *reason,
                                      const char *message)
{
    return step_write(bound(view, RESOURCE_CLOSING, now), reason, message);
}

/* Closes it until it is next active. */
static struct resource_step step_close(const struct resource_view *view, instant now, const char *reason,
                                       const char *message)
{
    struct resource_step next = step_move(view, now, reason, message);
    next.status.closed_activity = view->resource->last_active;
    return next;
}

static struct resource_step step_let_go(const struct resource_view *view)
{
    if (view->resource->delete_when_idle && !view->resource->object.deleting)
        return step(RESOURCE_DELETE);
    struct resource_status status = unbound(view, RESOURCE_RELEASED);
    status.closed_activity = view->resource->last_active;
    return step_write(status, "Released", "a request, a Task or a later berth.dev/last-active wakes it");
}

static instant expires_at(const struct resource_view *view)
{
    const struct resource *resource = view->resource;
    if (view->held || !view->pool)
        return NEVER;
    instant active = MAX(resource->last_active, view->held_until);
    instant began = MAX(resource->object.created_at, resource->status.bound_at);
    active = MAX(active, resource->status.idle_checked_at);
    return MAX(active, began) + resource_idle_timeout(resource, view->pool);
}

static bool is_woken(const struct resource_view *view)
{
    const struct resource *resource = view->resource;
    return !resource->object.deleting && (view->held || resource->last_active > resource->status.closed_activity);
}

static struct resource_step step_wake(const struct resource_view *view)
{
    const struct resource_status *status = &view->resource->status;
    struct resource_status next = unbound(view, RESOURCE_PENDING);
    if (text_equal(status->ready.reason, REASON_CONSTRUCT_FAILED))
        return step_write(next, status->ready.reason, status->ready.message);
    return step_write(next, REASON_WAITING, "waiting for an instance");
}

static struct resource_step step_when_placeable(const struct resource_view *view, instant now)
{
    const struct resource_status *status = &view->resource->status;
    struct resource_step next;
    if (now < status->retry_at) {
        next = step_keep(view);
        next.retry_at = status->retry_at;
    } else if (view->blocking_pod) {
        next = step_report(view, "WaitingForClose", "an earlier instance has not let go of the key yet");
    } else {
        next = view->queued ? step_report(view, view->obstacle.reason, view->obstacle.message) : step(RESOURCE_QUEUE);
        next.wants_instance = true;
    }
    return next;
}

static struct resource_step step_when_pending(const struct resource_view *view, instant now)
{
    if (view->resource->object.error)
        return step_report(view, REASON_INVALID, view->resource->object.error);
    if (view->resource->object.deleting)
        return step(RESOURCE_WAIT);
    if (view->pool_gone)
        return step_report(view, "PoolNotFound", "spec.pool names no Pool in this namespace");
    if (!view->pool)
        return view->pool_invalid ? step_report(view, "PoolInvalid", "see the Pool's Ready condition")
                                  : step(RESOURCE_CONFIRM_NO_POOL);
    if (!view->pool->keys.present)
        return step_report(view, REASON_INVALID, "the Pool has no spec.keys");
    if (now >= expires_at(view))
        return step_let_go(view);
    struct resource_step next = step_when_placeable(view, now);
    next.idle_at = expires_at(view);
    return next;
}

static struct resource_step step_when_unbound(const struct resource_view *view, instant now)
{
    switch (view->resource->status.phase) {
    case RESOURCE_PENDING:
        return step_when_pending(view, now);
    case RESOURCE_CLOSING:
        return is_woken(view) ? step_wake(view) : step_let_go(view);
    case RESOURCE_RELEASED:
        if (is_woken(view))
            return step_wake(view);
        return view->resource->delete_when_idle && !view->resource->object.deleting ? step(RESOURCE_DELETE)
                                                                                    : step_keep(view);
    default:
        return step_write(unbound(view, RESOURCE_PENDING), "InstanceGone", "its instance has stopped or is gone");
    }
}

static struct resource_step step_ready(const struct resource_view *view, instant now)
{
    return step_write(bound(view, RESOURCE_READY, now), "Bound", "");
}

static struct resource_step step_construct_failed(const struct resource_view *view, instant now)
{
    struct resource_step next = step_move(view, now, REASON_CONSTRUCT_FAILED, view->construct_failure);
    int failures = MAX(0, MIN(next.status.failures, 1000000));
    next.status.failures = failures + 1;
    next.status.retry_at = now + MIN(SECOND << MIN(failures, 6), MINUTE);
    return next;
}

static struct resource_step step_when_constructing(const struct resource_view *view, instant now)
{
    const struct binding_view *binding = view->binding;
    bool has_handler = view->pool->keys.construct.kind != HANDLER_NONE;
    if (view->constructed == ANSWER_YES || (!has_handler && binding->instance_ready))
        return step_ready(view, now);
    if (view->resource->status.epoch != binding->epoch)
        return step_write(bound(view, RESOURCE_CONSTRUCTING, now), "Constructing", "being constructed");
    if (binding->instance_ready)
        return step(RESOURCE_CONSTRUCT);
    if (now >= expires_at(view))
        return step_close(view, now, "Idle", "its instance was not ready, and it was not asked for again");
    struct resource_step next = step_report(view, "Constructing", "waiting for its instance to be ready again");
    next.idle_at = expires_at(view);
    return next;
}

static struct resource_step step_when_idle(const struct resource_view *view, instant now)
{
    struct resource_status status = view->resource->status;
    if (view->pool->keys.idle_check.kind == HANDLER_NONE || view->idle_check == ANSWER_YES)
        return step_close(view, now, "Idle", "idleTimeout has passed without activity");
    if (view->idle_check == ANSWER_NONE)
        return step(RESOURCE_ASK_IDLE);
    int unanswered = view->resource->last_active > status.idle_checked_at ? 0 : status.unanswered_checks;
    if (view->idle_check == ANSWER_SILENCE && unanswered >= MAX_UNANSWERED_CHECKS)
        return step_close(view, now, "Idle", "idleCheck has gone unanswered too often");
    status.unanswered_checks = view->idle_check == ANSWER_SILENCE ? unanswered + 1 : 0;
    status.idle_checked_at = now;
    return step_write(status, "Bound", "");
}

/* Holds are recorded as a gateway records requests: once the recorded activity is half a timeout old. */
static void plan_renewal(struct resource_step *next, const struct resource_view *view, instant now)
{
    instant active_at = view->held ? now : view->held_until;
    instant recorded = view->resource->last_active;
    if (next->action != RESOURCE_WAIT || (!view->held && active_at <= recorded))
        return;
    instant due = recorded + resource_idle_timeout(view->resource, view->pool) / 2 + 1;
    if (now >= due || (view->flush && active_at > recorded + (view->held ? SECOND : 0))) {
        next->action = RESOURCE_RENEW;
        next->active_at = active_at;
    } else {
        next->renew_at = due;
    }
}

static struct resource_step step_when_ready(const struct resource_view *view, instant now)
{
    instant lifetime_at = view->resource->status.bound_at + view->pool->keys.max_lifetime;
    if (now >= lifetime_at)
        return step_close(view, now, "MaxLifetime", "maxLifetime has passed");
    if (now >= expires_at(view))
        return step_when_idle(view, now);
    struct resource_step next = step_report(view, "Bound", "");
    next.idle_at = expires_at(view);
    next.lifetime_at = MIN(lifetime_at, NEVER);
    plan_renewal(&next, view, now);
    return next;
}

static struct resource_step step_when_bound(const struct resource_view *view, instant now)
{
    const struct binding_view *binding = view->binding;
    const struct resource_status *status = &view->resource->status;
    if (status->phase == RESOURCE_CLOSING)
        return step(binding->ending ? RESOURCE_WAIT : RESOURCE_END_BINDING);
    if (!binding->recorded || binding->missing)
        return step(RESOURCE_WAIT);
    if (view->constructed == ANSWER_NO || view->constructed == ANSWER_SILENCE)
        return step_construct_failed(view, now);
    if (binding->leaving)
        return step_move(view, now, "InstanceLeaving", "its instance is being removed");
    if (view->resource->object.deleting)
        return step_close(view, now, "Deleted", "the resource is being deleted");
    if (!view->pool)
        return step(RESOURCE_WAIT);
    if (!view->pool->keys.present)
        return step_move(view, now, REASON_INVALID, "the Pool has no spec.keys");
    /* A pending key's claim with an old epoch is a late write of an earlier leader. */
    if (binding->restarted || (status->phase == RESOURCE_PENDING && binding->epoch <= status->epoch))
        return step(RESOURCE_RECLAIM);
    if (status->phase == RESOURCE_READY && status->epoch == binding->epoch)
        return step_when_ready(view, now);
    if (view->blocking_pod && status->phase == RESOURCE_PENDING)
        return step(RESOURCE_WAIT);
    return step_when_constructing(view, now);
}

struct resource_step resource_decide(const struct resource_view *view, instant now)
{
    return view->binding ? step_when_bound(view, now) : step_when_unbound(view, now);
}

enum close_action close_decide(const struct close_view *view, instant now)
{
    if (!view->established)
        return CLOSE_RELEASE;
    if (view->missing || !view->pool)
        return CLOSE_WAIT;
    if (now >= view->failover_at)
        return CLOSE_FAIL_OVER;
    if (view->abandoned)
        return CLOSE_WAIT;
    if (view->pool->keys.close.kind != HANDLER_NONE)
        return view->tried && now >= view->since + view->pool->scaling.drain_timeout ? CLOSE_ABANDON : CLOSE_CALL;
    /* An app without a handler may be saving the key's state on SIGTERM. */
    return view->pool->reuse && !view->terminating ? CLOSE_RELEASE : CLOSE_ABANDON;
}
