/* The steps of a key, phase by phase. */
#include "controller/resource/decide.h"

#include "base/text.h"

/* A state that usually passes at once is worth a write only when it has lasted. */
#define LEAVING_WORTH_TELLING (2 * SECOND)
#define UNREADY_WORTH_TELLING (10 * SECOND)
/* A status that nobody waits for lets the writes go first that other new keys do wait for. */
#define STATUS_DELAY 200

static struct resource_step step(enum resource_action action)
{
    return (struct resource_step){action, .idle_at = NEVER, .lifetime_at = NEVER, .retry_at = NEVER, .renew_at = NEVER};
}

static struct resource_step step_write(struct resource_status status, const char *reason, const char *message)
{
    struct resource_step next = step(RESOURCE_WRITE_STATUS);
    next.status = status;
    next.ready = condition_of(status.phase == RESOURCE_READY, reason, message);
    return next;
}

/* Version 0.1.0 made the Pool the owner of declared resources, and GitOps tools do not prune what has an owner. */
static bool was_adopted(const struct resource_view *view)
{
    const struct resource *resource = view->resource;
    return view->pool && !resource->delete_when_idle && !resource->object.deleting && resource->owner_uid &&
           text_equal(resource->owner_uid, view->pool->object.uid);
}

static const char *volume_name(const struct resource_view *view)
{
    /* A sandbox remembers a volume that has gone, so that it never starts again without. */
    bool stays = view->volume.unknown || (view->resource->sandbox && !view->volume.name);
    return stays ? view->resource->status.volume : view->volume.name;
}

/* Keeps the phase, and writes only if the condition, the volume or the generation has changed. */
static struct resource_step step_say(const struct resource_view *view, struct condition ready)
{
    const struct resource *resource = view->resource;
    struct resource_step next = step_write(resource->status, ready.reason, ready.message);
    next.ready = ready;
    if (condition_says(&resource->status.ready, ready) && text_equal(resource->status.volume, volume_name(view)) &&
        resource->status.observed_generation == resource->object.generation)
        next.action = was_adopted(view) ? RESOURCE_DISOWN : RESOURCE_WAIT;
    return next;
}

/* Says why it is not served. */
static struct resource_step step_report(const struct resource_view *view, const char *reason, const char *message)
{
    return step_say(view, condition_of(false, reason, message));
}

static struct resource_step step_keep(const struct resource_view *view)
{
    const struct condition *ready = &view->resource->status.ready;
    return ready->present ? step_say(view, condition_of(ready->holds, ready->reason, ready->message))
                          : step(RESOURCE_WAIT);
}

/* The part of the status that outlasts a binding. */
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
        .containers = (char *)binding->containers,
        .epoch = binding->epoch ? binding->epoch : status->epoch,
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

/* The resource goes last, because nothing else says that the volume must go. */
static struct resource_step step_when_sandbox_ended(const struct resource_view *view)
{
    if (view->volume.unknown || view->pool_invalid)
        return step_report(view, REASON_ENDED,
                           "the sandbox has ended, and waits for its volume to be found and deleted");
    return step(view->volume.disposable ? RESOURCE_DISCARD_VOLUME : RESOURCE_DELETE);
}

/* Whether the resource goes once its key has closed. */
static bool is_disposable(const struct resource *resource)
{
    return !resource->object.deleting &&
           (resource->sandbox ? sandbox_has_ended(resource->sandbox) : resource->delete_when_idle);
}

static struct resource_step step_let_go(const struct resource_view *view)
{
    if (is_disposable(view->resource))
        return view->resource->sandbox ? step_when_sandbox_ended(view) : step(RESOURCE_DELETE);
    struct resource_status status = unbound(view, RESOURCE_RELEASED);
    status.closed_activity = view->resource->last_active;
    if (view->resource->sandbox)
        return step_write(status, REASON_PAUSED, "connecting to the sandbox resumes it");
    return step_write(status, "Released", "a request, a Task or a later berth.dev/last-active wakes it");
}

static instant last_active(const struct resource_view *view)
{
    return MAX(view->resource->last_active, view->batched.active_at);
}

static instant expires_at(const struct resource_view *view)
{
    const struct resource *resource = view->resource;
    if (resource->sandbox)
        return sandbox_is_stopped(resource->sandbox) ? 0 : NEVER;
    if (view->held || !view->pool)
        return NEVER;
    instant active = MAX(last_active(view), view->held_until);
    /* The creation time is cut to whole seconds, and is all that a declared key has at first. */
    instant created_at =
        resource->object.created_at + (resource->last_active == resource->object.created_at ? SECOND : 0);
    instant began = MAX(created_at, resource->status.bound_at);
    active = MAX(active, resource->status.idle_checked_at);
    instant expiry = MAX(MAX(active, began) + resource_idle_timeout(resource, view->pool), view->batched.expires_at);
    return resource->idle_timeout ? expiry : MAX(expiry, view->idle_grace_until);
}

/*
 * For a key that seems to have expired: a batch or a raised idleTimeout may be missing from the caches. Either matters
 * only for a key that gateways have served.
 */
static bool expiry_is_unconfirmed(const struct resource_view *view)
{
    return view->resource->status.epoch && view->pool && view->pool->gateway.present &&
           view->known_until < expires_at(view);
}

static bool is_woken(const struct resource_view *view)
{
    const struct resource *resource = view->resource;
    return !resource->object.deleting && ((view->held && !resource->sandbox) || resource_is_woken(resource));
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
    const struct key_volume *volume = &view->volume;
    struct resource_step next;
    if (volume->unusable) {
        next = step_say(view, condition_failing(volume->cause));
    } else if (view->resource->sandbox && status->volume && !pool_has_volumes(view->pool)) {
        next = step_report(view, REASON_VOLUME_INVALID,
                           "the sandbox has a volume, and its Pool has lost spec.keys.volume");
    } else if (now < status->retry_at) {
        next = step_keep(view);
        next.retry_at = status->retry_at;
    } else if (view->revivable) {
        next = step(RESOURCE_REVIVE);
    } else if (view->blocking_pod) {
        next = step_report(view, "WaitingForClose", "an earlier instance has not let go of the key yet");
    } else if (volume->blocked) {
        next = step_say(view, condition_failing(volume->cause));
        next.retry_at = volume->retry_at ? volume->retry_at : NEVER;
    } else {
        const struct cause *why = view->granted    ? volume->cause
                                  : view->obstacle ? view->obstacle
                                                   : &(struct cause){REASON_WAITING, "waiting for an instance"};
        next = view->queued ? step_report(view, why->reason, why->message) : step(RESOURCE_QUEUE);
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
                                  : step(RESOURCE_CONFIRM_POOL);
    if (!view->pool->keys.present)
        return step_report(view, REASON_INVALID, "the Pool has no spec.keys");
    const struct resource *resource = view->resource;
    /* One that Berth made for a Task or a CycleJob needs no route. */
    const char *unroutable = resource->owner_uid ? NULL : pool_cannot_route(view->pool, resource->key);
    if (unroutable && !resource->delete_when_idle)
        return step_report(view, REASON_INVALID, unroutable);
    bool unwanted = resource->abandoned && resource->delete_when_idle && !view->held;
    if (now >= expires_at(view) || unwanted)
        return expiry_is_unconfirmed(view) ? step(RESOURCE_CONFIRM_IDLE) : step_let_go(view);
    struct resource_step next =
        unroutable ? step_report(view, REASON_INVALID, unroutable) : step_when_placeable(view, now);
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
        return is_disposable(view->resource) ? step_let_go(view) : step_keep(view);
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
    int failures = MAX(0, MIN(view->resource->status.failures, 1000000));
    /* The first failure may be the instance's fault, so the key tries another before any client is told. */
    bool elsewhere = !failures && view->constructed == ANSWER_NO && view->binding->has_alternative;
    struct resource_step next =
        step_move(view, now, elsewhere ? "TryingElsewhere" : REASON_CONSTRUCT_FAILED, view->construct_failure);
    next.status.failures = failures + 1;
    next.status.retry_at = elsewhere ? 0 : now + MIN(SECOND << MIN(failures, 6), MINUTE);
    return next;
}

/* For a key that has an instance and cannot be served there yet. */
static struct resource_step step_until_idle(const struct resource_view *view, instant now, const char *reason,
                                            const char *message)
{
    if (now >= expires_at(view))
        return expiry_is_unconfirmed(view)
                   ? step(RESOURCE_CONFIRM_IDLE)
                   : step_close(view, now, "Idle", "its instance was not ready, and it was not asked for again");
    struct resource_step next = view->resource->status.phase == RESOURCE_READY
                                    ? step_write(bound(view, RESOURCE_CONSTRUCTING, now), reason, message)
                                    : step_report(view, reason, message);
    next.idle_at = expires_at(view);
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
    if (view->payload_failure) {
        struct resource_step next = step_until_idle(view, now, "PayloadUnreadable", view->payload_failure);
        next.retry_at = view->payload_retry_at;
        return next;
    }
    if (binding->instance_ready)
        return step(RESOURCE_CONSTRUCT);
    return step_until_idle(view, now, "Constructing", "waiting for its instance to be ready again");
}

static struct resource_step step_when_idle(const struct resource_view *view, instant now)
{
    struct resource_status status = view->resource->status;
    if (expiry_is_unconfirmed(view))
        return step(RESOURCE_CONFIRM_IDLE);
    if (view->pool->keys.idle_check.kind == HANDLER_NONE || view->idle_check == ANSWER_YES)
        return step_close(view, now, "Idle", "idleTimeout has passed without activity");
    if (view->idle_check == ANSWER_NONE)
        return step(RESOURCE_ASK_IDLE);
    int unanswered = last_active(view) > status.idle_checked_at ? 0 : status.unanswered_checks;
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
    if (next->action != RESOURCE_WAIT || view->resource->sandbox || (!view->held && active_at <= recorded))
        return;
    instant due = recorded + resource_idle_timeout(view->resource, view->pool) / 2 + 1;
    if (now >= due || (view->flush && active_at > recorded + (view->held ? SECOND : 0))) {
        next->action = RESOURCE_RENEW;
        next->active_at = active_at;
    } else {
        next->renew_at = due;
    }
}

/* A raised idleTimeout outlasts the record that has the key's last activity, so that moves to the key's own object. */
static void plan_keeping_batched(struct resource_step *next, const struct resource_view *view)
{
    const struct activity *batched = &view->batched;
    if (next->action == RESOURCE_WAIT && batched->active_at > view->resource->last_active &&
        batched->active_at + resource_idle_timeout(view->resource, view->pool) > batched->expires_at) {
        next->action = RESOURCE_RENEW;
        next->active_at = batched->active_at;
    }
}

/* The edit may have lowered its idleTimeout, and a gateway may hold activity that was not yet due to be recorded. */
static bool needs_grace_for_edit(const struct resource_view *view, instant now)
{
    const struct resource *resource = view->resource;
    return resource->status.observed_generation != resource->object.generation &&
           expires_at(view) < now + MIN(resource_idle_timeout(resource, view->pool), IDLE_EDIT_GRACE_LIMIT);
}

static struct resource_step step_when_ready(const struct resource_view *view, instant now)
{
    const struct binding_view *binding = view->binding;
    struct resource_status status = view->resource->status;
    instant lifetime_at = status.bound_at + view->pool->keys.max_lifetime;
    if (now >= lifetime_at)
        return step_close(view, now, "MaxLifetime", "maxLifetime has passed");
    if (needs_grace_for_edit(view, now)) {
        status.idle_checked_at = now;
        return step_write(status, "Bound", "");
    }
    if (now >= expires_at(view))
        return step_when_idle(view, now);
    /* A leader of version 0.1.0 drops the record from the claim, and gateways must judge as this leader does. */
    if (!text_equal(status.containers, binding->containers))
        return step_ready(view, now);
    instant tell_at = binding->unready_since ? binding->unready_since + UNREADY_WORTH_TELLING : NEVER;
    struct resource_step next =
        now < tell_at
            ? step_say(view, condition_of(true, "Bound", ""))
            : step_report(view, "InstanceNotReady",
                          "its instance is not ready, and keeps the key until it stops or failoverAfter passes");
    next.idle_at = expires_at(view);
    next.lifetime_at = MIN(lifetime_at, NEVER);
    next.retry_at = now < tell_at ? tell_at : NEVER;
    plan_renewal(&next, view, now);
    plan_keeping_batched(&next, view);
    return next;
}

/* Gateways hold the key's new requests by now. It stays Ready only so that they do not cut the open ones. */
static struct resource_step step_when_leaving(const struct resource_view *view, instant now)
{
    const struct binding_view *binding = view->binding;
    const struct resource_status *status = &view->resource->status;
    bool serving = status->phase == RESOURCE_READY && status->epoch == binding->epoch && binding->app == APP_UNCHANGED;
    if (!serving || now >= binding->in_use_until)
        return step_move(view, now, "InstanceLeaving", "its instance is being removed");
    instant tell_at = binding->leaving_since + LEAVING_WORTH_TELLING;
    struct resource_step next = now < tell_at ? step(RESOURCE_WAIT)
                                              : step_report(view, "InstanceLeaving",
                                                            "its instance waits for open requests and Tasks to finish");
    next.retry_at = now < tell_at ? MIN(tell_at, binding->in_use_until) : binding->in_use_until;
    return next;
}

static struct resource_step step_when_closing(const struct resource_view *view)
{
    if (!view->binding->ending)
        return step(RESOURCE_END_BINDING);
    /* Gateways answer at once while the reason is a failed construct, so that one stays. */
    if (!view->binding->close_failed || text_equal(view->resource->status.ready.reason, REASON_CONSTRUCT_FAILED))
        return step(RESOURCE_WAIT);
    return step_report(view, "CloseFailed", "close has failed, so the key stays until that succeeds or its pod stops");
}

/* Nothing of a key reaches a pod before the pod's volume is known to be the key's own, and its only one. */
static bool waits_for_volume(const struct resource_view *view)
{
    const struct binding_view *binding = view->binding;
    return view->resource->status.phase == RESOURCE_PENDING &&
           (view->volume.mount != MOUNT_RIGHT || (view->volume.cause && !binding->instance_ready));
}

static struct resource_step step_when_volume_waits(const struct resource_view *view, instant now)
{
    const struct cause *cause = view->volume.cause;
    if (view->volume.mount == MOUNT_OUTDATED)
        return step_move(view, now, "VolumeChanged", "spec.keys.volume has changed since its pod was made");
    /* An adoption is over in a moment, and worth no write. */
    struct resource_step next = cause ? step_until_idle(view, now, cause->reason, cause->message) : step(RESOURCE_WAIT);
    next.retry_at = view->volume.retry_at ? view->volume.retry_at : next.retry_at;
    return next;
}

static struct resource_step step_when_volume_is_wrong(const struct resource_view *view, instant now)
{
    static const char message[] = "its pod's PersistentVolumeClaim is being deleted, or is not the key's";
    return view->resource->status.phase == RESOURCE_PENDING ? step_move(view, now, "VolumeChanged", message)
                                                            : step_close(view, now, "VolumeChanged", message);
}

/* Whether gateways may be serving the key already (api/binding.h). */
static bool is_served_early(const struct resource_view *view)
{
    const struct resource *resource = view->resource;
    return view->binding->open && resource->status.phase == RESOURCE_PENDING &&
           view->binding->epoch > resource->status.epoch && !resource->object.deleting && !view->blocking_pod;
}

/* The status catches up first, so that whatever has happened since finds a key that is Ready, with open requests. */
static struct resource_step step_when_served_early(const struct resource_view *view, instant now)
{
    const struct binding_view *binding = view->binding;
    struct resource_step next = step(RESOURCE_WAIT);
    /* An epoch is the time of its claim, unless clocks have disagreed. */
    next.retry_at = binding->epoch + STATUS_DELAY;
    bool awaited = view->held || binding->leaving || binding->app != APP_UNCHANGED || view->flush;
    return !awaited && now < next.retry_at && next.retry_at - now <= 2 * STATUS_DELAY ? next : step_ready(view, now);
}

static struct resource_step step_when_bound(const struct resource_view *view, instant now)
{
    const struct binding_view *binding = view->binding;
    const struct resource_status *status = &view->resource->status;
    if (status->phase == RESOURCE_CLOSING)
        return step_when_closing(view);
    if (binding->missing)
        return step(RESOURCE_WAIT);
    if (!binding->recorded || binding->unsettling)
        return binding->refusal ? step_until_idle(view, now, REASON_POD_UPDATE_REFUSED, binding->refusal)
                                : step(RESOURCE_WAIT);
    if (is_served_early(view))
        return step_when_served_early(view, now);
    if (view->constructed == ANSWER_NO || view->constructed == ANSWER_SILENCE)
        return step_construct_failed(view, now);
    if (sandbox_is_stopped(view->resource->sandbox))
        return sandbox_has_ended(view->resource->sandbox)
                   ? step_close(view, now, REASON_ENDED, "the sandbox has ended")
                   : step_close(view, now, REASON_PAUSED, "the sandbox is paused");
    if (binding->leaving)
        return step_when_leaving(view, now);
    if (view->resource->object.deleting)
        return step_close(view, now, "Deleted", "the resource is being deleted");
    if (!view->pool)
        return step(RESOURCE_WAIT);
    if (!view->pool->keys.present)
        return step_move(view, now, REASON_INVALID, "the Pool has no spec.keys");
    if (view->volume.mount == MOUNT_WRONG)
        return step_when_volume_is_wrong(view, now);
    if (waits_for_volume(view))
        return step_when_volume_waits(view, now);
    /* A pending key's claim with an old epoch is a late write of an earlier leader, or that of a pod made for it. */
    if (binding->app == APP_RESTARTED || (status->phase == RESOURCE_PENDING && binding->epoch <= status->epoch))
        return step(RESOURCE_RECLAIM);
    if (binding->app == APP_STOPPED)
        return step_until_idle(view, now, "Constructing", "waiting for its app to run again");
    if (status->phase == RESOURCE_READY && status->epoch == binding->epoch)
        return step_when_ready(view, now);
    if (view->blocking_pod && status->phase == RESOURCE_PENDING)
        return step(RESOURCE_WAIT);
    return step_when_constructing(view, now);
}

/*
 * Whether it went with a Pool that has been deleted. If that Pool owns it, the garbage collector is about to delete it,
 * and must not find it bound anew. A declared one has no owner, and stays if the Pool is back already.
 */
static bool has_lost_its_pool(const struct resource_view *view)
{
    const struct resource *resource = view->resource;
    if (resource->object.deleting)
        return false;
    if (view->pool)
        return resource->owner_uid && !text_equal(resource->owner_uid, view->pool->object.uid);
    return view->pool_deleted && !view->pool_invalid && !resource->owner_uid;
}

/* Why a sandbox would go on with less than its files after this step, or NULL. */
static const char *loss_of_sandbox(const struct resource_view *view, const struct resource_step *next)
{
    const struct resource_status *status = &view->resource->status;
    if (status->volume)
        return view->pool && view->volume.absent ? "its volume has gone" : NULL;
    bool unbinds = next->action == RESOURCE_RECLAIM ||
                   (next->action == RESOURCE_WRITE_STATUS && next->status.phase != RESOURCE_READY);
    return status->phase == RESOURCE_READY && unbinds
               ? "its pod or its app has stopped or is being replaced, and it has no volume"
               : NULL;
}

static bool is_being_served(const struct resource_view *view)
{
    const struct binding_view *binding = view->binding;
    return view->resource->status.phase == RESOURCE_READY && binding && binding->instance_ready && !binding->missing &&
           !binding->leaving && binding->app == APP_UNCHANGED;
}

/* Ending deletes its files. So one pauses instead if its owner has had no way to save them, or to extend its time. */
static enum sandbox_state state_at_timeout(const struct resource_view *view)
{
    bool pauses = view->resource->sandbox->pauses_at_timeout || view->pool_invalid || !is_being_served(view);
    return pauses && volume_name(view) ? SANDBOX_PAUSED : SANDBOX_ENDED;
}

/* One that is restored from a backup has no status, so only its Pool and the cache can tell whether it has a volume. */
static bool may_have_unseen_volume(const struct resource_view *view)
{
    const struct resource_status *status = &view->resource->status;
    return !status->volume && !status->epoch && (view->volume.unknown || !view->pool);
}

/* A sandbox stops at its timeout, and ends rather than start again empty. Both come before any other step. */
static struct resource_step step_for_sandbox(const struct resource_view *view, struct resource_step next, instant now)
{
    const struct sandbox *sandbox = view->resource->sandbox;
    /* No event tells a key that an adoption has come to nothing. */
    if (view->volume.unknown)
        next.retry_at = MIN(next.retry_at, now + SECOND);
    if (sandbox_has_ended(sandbox) || view->resource->object.deleting)
        return next;
    instant ends_at = sandbox->state == SANDBOX_RUNNING && !may_have_unseen_volume(view) ? sandbox->ends_at : NEVER;
    struct resource_step stop = step(RESOURCE_STOP_SANDBOX);
    stop.loss = loss_of_sandbox(view, &next);
    stop.sandbox_state = stop.loss ? SANDBOX_ENDED : state_at_timeout(view);
    next.idle_at = MIN(next.idle_at, ends_at);
    return stop.loss || now >= ends_at ? stop : next;
}

struct resource_step resource_decide(const struct resource_view *view, instant now)
{
    if (has_lost_its_pool(view))
        return step(view->pool_fresh ? RESOURCE_DELETE : RESOURCE_CONFIRM_POOL);
    struct resource_step next = view->binding ? step_when_bound(view, now) : step_when_unbound(view, now);
    next.status.volume = (char *)volume_name(view);
    return view->resource->sandbox ? step_for_sandbox(view, next, now) : next;
}
