/* Observes one key, decides, and acts. */
#include "base/log.h"
#include "base/metrics.h"
#include "base/text.h"
#include "controller/fleet/decide.h"
#include "controller/resource/internal.h"
#include "controller/runtime/write.h"

static const struct metric transitions = {
    "berth_resource_transitions_total", "Keys that entered a phase, and why.", METRIC_COUNTER, {"phase", "reason"}};

/* One reconcile's findings. */
struct pass {
    struct resources *resources;
    struct work *work;
    struct key_state *state;
    struct group *group;
    struct binding *binding, *parked;
    struct binding_view binding_view;
    struct resource_view view;
    instant now;
};

struct binding *resource_binding(const struct fleet *fleet, const struct resource *resource)
{
    const struct resource_status *status = &resource->status;
    for (struct binding *binding = fleet_binding(fleet, resource->object.key); binding; binding = binding->twin) {
        bool matches = status->phase == RESOURCE_PENDING ? !binding->ending_since
                                                         : text_equal(binding->instance->uid, status->instance_uid);
        if (matches && !binding->parked && text_equal(binding->resource_uid, resource->object.uid))
            return binding;
    }
    return NULL;
}

/*
 * Closes every binding of the key but `kept`, and returns the pod of one of them. The cache needs no wait here: it was
 * fresh when the term began, and a claim made since was made from it.
 */
static const char *end_leftovers(struct pass *pass, const char *key)
{
    const char *pod = NULL;
    for (struct binding *binding = fleet_binding(pass->resources->fleet, key); binding; binding = binding->twin) {
        if (binding != pass->binding) {
            closer_end(pass->resources->closer, binding, pass->now);
            pass->parked = binding->parked && !pod ? binding : NULL;
            pod = binding->instance->pod->object.name;
        }
    }
    return pod;
}

static void observe_leaving(const struct pass *pass, struct binding_view *view)
{
    const struct instance *instance = pass->binding->instance;
    const struct pod *pod = instance->pod;
    const struct pool *pool = instance->group ? instance->group->pool : NULL;
    /* An orphaned pod is no instance of the Pool that has taken its name. */
    view->leaving = instance->standing >= STANDING_DRAINING || (!instance->group && binding_pool(pass->binding));
    if (!view->leaving || !pool || !(pass->state->running || binding_in_use(pass->binding)))
        return;
    instant failover_at = instance_failover_at(pod, pool);
    view->in_use_until = MIN(instance_requests_end_at(pod, pool), failover_at);
    /* The label may never reach the Pod, and gateways then never learn of the drain. */
    if (instance->refusal && !pod_is_leaving(pod))
        view->in_use_until = 0;
    view->leaving_since = pod->ledger.draining_since ? pod->ledger.draining_since
                          : pod->object.deleting     ? pod->deleted_at
                                                     : pass->now;
}

static struct binding_view view_of(const struct pass *pass)
{
    const struct binding *binding = pass->binding;
    const struct instance *instance = binding->instance;
    struct binding_view view = {
        .instance = instance->pod->object.name,
        .instance_uid = instance->uid,
        .epoch = binding->epoch,
        .restarts = binding->restarts,
        .containers = binding->containers,
        .recorded = binding->recorded,
        .unsettling = binding->unsettled && !binding->shown_unsettled,
        .ending = binding->ending_since != 0,
        .close_failed = binding->close_failed,
        .missing = instance->missing,
        .app = binding_app_change(binding),
        .instance_ready = instance_ready(instance),
        .unready_since = instance->unready_since ? instance->pod->readiness_changed_at : 0,
        .refusal = instance->refusal,
        .has_alternative = pass->state->failed_on && pass->group && group_pick_other(pass->group, instance->uid),
    };
    observe_leaving(pass, &view);
    return view;
}

static void observe_state(struct pass *pass)
{
    struct key_state *state = pass->state;
    struct resource_view *view = &pass->view;
    const struct resource *resource = view->resource;
    bool same_epoch = pass->binding && pass->binding->epoch == state->call_epoch;
    bool ready = resource->status.phase == RESOURCE_READY;
    if (!same_epoch || (ready && resource->status.epoch == state->call_epoch))
        state->constructed = ANSWER_NONE;
    if (state->held_until <= resource->last_active || resource->status.phase >= RESOURCE_CLOSING)
        state->held_until = 0;
    if (!resource->status.failures && !state->constructed)
        text_replace(&state->failed_on, NULL);
    state->pool_gone &= !pass->group && !view->pool_invalid;
    state->pool_deleted &= !pass->group;
    view->pool_deleted = state->pool_deleted;
    view->pool_fresh = state->pool_fresh;
    state->pool_fresh = false;

    view->pool_gone = state->pool_gone;
    view->queued = pass->group && state->queue_node.list == &pass->group->waiting_keys;
    view->held = state->holds.length > 0;
    view->held_until = state->held_until;
    view->constructed = state->constructed;
    view->construct_failure = state->construct_failure;
    view->idle_check = same_epoch ? state->idle_check : ANSWER_NONE;
    state->idle_check = ANSWER_NONE;
}

static void observe(struct pass *pass, const struct resource *resource)
{
    const struct runtime *runtime = pass->resources->runtime;
    const struct object *pool = informer_get(runtime->caches.pools, resource->pool_key);
    const struct group *group = pass->group = fleet_group(pass->resources->fleet, resource->pool_key);
    pass->view.resource = resource;
    pass->view.pool = group ? group->pool : NULL;
    pass->view.pool_invalid = pool && pool->error;
    pass->view.flush = pass->resources->flushing;
    pass->view.obstacle = group ? group->obstacle : NULL;
    pass->view.idle_grace_until = group ? group->idle_grace_until : 0;
    if (pass->parked) {
        const struct instance *instance = pass->parked->instance;
        pass->view.revivable = instance->group == group && instance->standing == STANDING_BUSY &&
                               instance_ready(instance) && !instance->failing;
    }
    if (pass->binding) {
        pass->binding_view = view_of(pass);
        pass->view.binding = &pass->binding_view;
    }
    observe_state(pass);
}

static void on_pools_fresh(void *context, const char *key)
{
    struct key_state *state = key_state_get(context, key);
    state->pool_gone = state->pool_fresh = true;
}

/* Says what the last write did, now that the cache shows that it took. */
void resource_announce(const struct runtime *runtime, const struct resource *before, const struct resource *after)
{
    const struct resource_status *status = &after->status;
    bool moved = before->status.phase != status->phase || before->status.epoch != status->epoch;
    if (!moved || !status->ready.present)
        return;
    const char *reason = status->ready.reason;
    const char *phase = resource_phase_name(status->phase);
    series_add(metric_series(runtime->process, &transitions, phase, status->phase == RESOURCE_CLOSING ? reason : ""),
               1);
    log_debug(runtime->process, "key changed phase", "resource", after->object.key, "phase", phase, "reason", reason,
              "instance", status->instance, "epoch", log_number(status->epoch).text);
    /* An Event is a write too, so a key that comes and goes with its requests leaves one only when it is in trouble. */
    if (!after->delete_when_idle && status->phase == RESOURCE_READY)
        kube_event(runtime->events, &after->object, EVENT_NORMAL, reason, "Bound to %s", status->instance);
    else if (!after->delete_when_idle && status->phase == RESOURCE_RELEASED)
        kube_event(runtime->events, &after->object, EVENT_NORMAL, reason, "Released its instance");
    else if (status->phase == RESOURCE_CLOSING && !text_equal(reason, "Idle"))
        kube_event(runtime->events, &after->object, text_equal(reason, "MaxLifetime") ? EVENT_NORMAL : EVENT_WARNING,
                   reason, "Closing on %s: %s", status->instance, status->ready.message);
    else if (before->status.phase == RESOURCE_READY && status->phase == RESOURCE_PENDING)
        kube_event(runtime->events, &after->object, EVENT_WARNING, reason, "Instance %s has stopped or is gone",
                   before->status.instance);
    else if (before->status.phase == RESOURCE_READY && status->phase != RESOURCE_CLOSING)
        kube_event(runtime->events, &after->object, EVENT_WARNING, "ContainerRestarted",
                   "The app on %s has stopped or restarted: constructing the key again", status->instance);
}

static cJSON *disowning_json(void)
{
    cJSON *patch = cJSON_CreateObject();
    json_set_string(json_member(patch, "metadata"), "ownerReferences", NULL);
    return patch;
}

/* Whether a request or a Task may be waiting for this status. */
static bool is_awaited(const struct resource *resource, const struct resource_step *step)
{
    const struct resource_status *status = &step->status;
    if (status->phase == resource->status.phase && status->epoch == resource->status.epoch)
        return text_equal(step->ready.reason, REASON_INVALID);
    return !status->closed_activity;
}

static void write_resource(const struct pass *pass, enum write_kind kind, cJSON *body, bool awaited)
{
    const struct runtime *runtime = pass->resources->runtime;
    write_and_finish(runtime,
                     (struct write){kind, runtime->caches.resources, pass->view.resource, body, .background = !awaited},
                     pass->work);
}

static void act(struct pass *pass, const struct resource_step *step)
{
    struct resources *resources = pass->resources;
    const struct resource *resource = pass->view.resource;
    struct key_state *state = pass->state;
    switch (step->action) {
    case RESOURCE_WAIT:
        work_done(pass->work);
        break;
    case RESOURCE_CONFIRM_POOL:
        work_again_when_fresh(pass->work, resources->runtime->caches.pools, on_pools_fresh);
        break;
    case RESOURCE_QUEUE:
        placer_enqueue(state, pass->group);
        work_again(pass->work);
        break;
    case RESOURCE_REVIVE:
        binding_revive(pass->parked, resource);
        work_done(pass->work);
        break;
    case RESOURCE_RECLAIM:
        binding_reclaim(pass->binding, resource->status.epoch);
        work_done(pass->work);
        break;
    case RESOURCE_CONSTRUCT:
        key_call_construct(state, pass->binding, &pass->view, pass->work);
        break;
    case RESOURCE_ASK_IDLE:
        key_call_idle_check(state, pass->binding, &pass->view, pass->work);
        break;
    case RESOURCE_END_BINDING:
        closer_end(resources->closer, pass->binding,
                   resource->status.closing_at ? resource->status.closing_at : pass->now);
        work_done(pass->work);
        break;
    case RESOURCE_WRITE_STATUS:
        state->closing = step->status.phase == RESOURCE_CLOSING;
        if (pass->binding && step->status.phase == RESOURCE_READY)
            pass->binding->untouched = false;
        write_resource(pass, WRITE_STATUS, resource_status_json(resource, &step->status, step->ready, pass->now),
                       is_awaited(resource, step));
        break;
    case RESOURCE_RENEW:
        write_resource(pass, WRITE_PATCH, resource_renewal_json(resource, step->active_at), false);
        break;
    case RESOURCE_DISOWN:
        write_resource(pass, WRITE_PATCH, disowning_json(), false);
        break;
    case RESOURCE_DELETE:
        write_resource(pass, WRITE_DELETE, NULL, false);
        break;
    }
}

static void reconcile_present(struct pass *pass, const struct resource *resource)
{
    struct reconciler *reconciler = pass->resources->reconciler;
    const char *key = resource->object.key;
    observe(pass, resource);
    struct resource_step step = resource_decide(&pass->view, pass->now);
    reconciler_after(reconciler, key, "idle", step.idle_at - pass->now);
    reconciler_after(reconciler, key, "lifetime", step.lifetime_at - pass->now);
    reconciler_after(reconciler, key, "construct", step.retry_at - pass->now);
    reconciler_after(reconciler, key, "renew", step.renew_at - pass->now);
    if (!step.wants_instance)
        placer_dequeue(pass->state);
    act(pass, &step);
}

static void reconcile_absent(struct pass *pass)
{
    struct key_state *state = pass->state;
    reconciler_forget(pass->resources->reconciler, state->node.key);
    placer_dequeue(state);
    state->held_until = 0;
    state->constructed = ANSWER_NONE;
    state->pool_gone = state->pool_fresh = state->pool_deleted = false;
    text_replace(&state->failed_on, NULL);
    const struct group *group = state->holds.length ? fleet_group(pass->resources->fleet, state->pool_key) : NULL;
    if (group && group->pool->keys.present && group->pool->keys.create_on_request)
        write_resource(pass, WRITE_CREATE, resource_new_json(group->pool, state->key, pass->now), true);
    else
        work_done(pass->work);
}

void resource_reconcile(void *context, const char *key, struct work *work)
{
    struct resources *resources = context;
    const struct resource *resource = informer_get(resources->runtime->caches.resources, key);
    struct pass pass = {
        .resources = resources,
        .work = work,
        .state = key_state_get(resources, key),
        .binding = resource ? resource_binding(resources->fleet, resource) : NULL,
        .now = clock_wall(resources->runtime->process),
    };
    pass.state->closing = false;
    pass.view.blocking_pod = end_leftovers(&pass, key);
    if (resource)
        reconcile_present(&pass, resource);
    else
        reconcile_absent(&pass);
    key_holds_notify(pass.state);
    key_state_collect(pass.state);
}
