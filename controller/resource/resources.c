/* Observes one key, decides, and acts. */
#include "controller/resource/resources.h"

#include "base/text.h"
#include "controller/resource/activity_records.h"
#include "controller/resource/binding_view.h"
#include "controller/resource/first_pass.h"
#include "controller/resource/key_calls.h"
#include "controller/resource/placer.h"
#include "controller/resource/transitions.h"
#include "controller/runtime/write.h"
#include "controller/volume/volumes.h"

struct resources {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct volumes *volumes;
    struct reconciler *reconciler;
    struct first_pass *first_pass;
    struct placer *placer;
    struct closer *closer;
    struct key_calls *calls;
    struct key_holds *holds;
    struct activity_records *records;
    struct map absences; /* by the resource's namespace/name */
    struct informer_index *by_pool;
    struct informer_subscription resource_events, pool_events;
    struct fleet_listener listener;
    bool flushing;
};

/* What is known about a key's missing Pool, as in resource_view. Most keys have none. */
struct pool_absence {
    struct map_node node;
    bool gone, fresh, deleted;
    char key[];
};

/* One reconcile. */
struct resource_pass {
    struct resources *resources;
    struct work *work;
    const char *key;
    struct key_activity activity;
    struct pool_state *state;
    struct binding *binding, *parked;
    struct binding_view binding_view;
    struct resource_view view;
    instant now;
};

static struct pool_absence *find_absence(const struct resources *resources, const char *key)
{
    return map_get(&resources->absences, key, struct pool_absence, node);
}

static struct pool_absence *absence_for(struct resources *resources, const char *key)
{
    struct pool_absence *absence = find_absence(resources, key);
    if (!absence) {
        size_t size = strlen(key) + 1;
        absence = memory_zeroed(sizeof *absence + size);
        map_insert(&resources->absences, &absence->node, memcpy(absence->key, key, size));
    }
    return absence;
}

static void absence_free(struct resources *resources, struct pool_absence *absence)
{
    if (absence)
        map_remove(&resources->absences, &absence->node);
    free(absence);
}

static void observe_absence(struct resource_pass *pass)
{
    struct pool_absence *absence = find_absence(pass->resources, pass->key);
    if (!absence)
        return;
    absence->gone &= !pass->state && !pass->view.pool_invalid;
    absence->deleted &= !pass->state;
    pass->view.pool_gone = absence->gone;
    pass->view.pool_deleted = absence->deleted;
    pass->view.pool_fresh = absence->fresh;
    absence->fresh = false;
    if (!absence->gone && !absence->deleted)
        absence_free(pass->resources, absence);
}

static void on_pools_fresh(void *context, const char *key)
{
    struct pool_absence *absence = absence_for(context, key);
    absence->gone = absence->fresh = true;
}

/*
 * Closes every binding of the key but the one that its resource holds. The cache needs no wait here: it was fresh when
 * the term began, and every claim since was made from it.
 */
static void end_leftovers(struct resource_pass *pass)
{
    for (struct binding *binding = fleet_binding(pass->resources->fleet, pass->key); binding;
         binding = binding_twin(binding)) {
        if (binding == pass->binding)
            continue;
        closer_end(pass->resources->closer, binding, pass->now);
        pass->parked = binding_status(binding).parked && !pass->view.blocking_pod ? binding : NULL;
        pass->view.blocking_pod = instance_pod(binding_instance(binding))->object.name;
    }
}

static void observe_binding(struct resource_pass *pass)
{
    const struct resources *resources = pass->resources;
    pass->binding_view = binding_view_of(resources->fleet, pass->binding, pass->activity.running);
    pass->binding_view.ending = closer_is_ending(resources->closer, pass->binding);
    pass->binding_view.has_alternative = pass->state && !pass->view.volume.name &&
                                         key_calls_failed_on(resources->calls, pass->key) &&
                                         pool_state_pick_other(pass->state, binding_instance(pass->binding));
    pass->view.binding = &pass->binding_view;
}

static struct placement placement_of(const struct resource_pass *pass)
{
    return (struct placement){pass->state, pass->view.volume.name != NULL,
                              key_calls_failed_on(pass->resources->calls, pass->key)};
}

static void observe(struct resource_pass *pass)
{
    const struct resources *resources = pass->resources;
    struct resource_view *view = &pass->view;
    const struct object *pool = informer_get(resources->runtime->caches.pools, view->resource->pool_key);
    pass->state = fleet_pool(resources->fleet, view->resource->pool_key);
    if (pass->state) {
        view->pool = pool_state_pool(pass->state);
        view->obstacle = pool_state_obstacle(pass->state);
        view->idle_grace_until = pool_state_idle_grace_until(pass->state);
    }
    view->pool_invalid = pool && pool->error;
    view->revivable = pass->parked && binding_is_revivable(pass->parked, pass->state);
    view->volume = volumes_judge(resources->volumes, view->resource, pass->binding);
    view->queued = placer_has(resources->placer, pass->key, placement_of(pass));
    view->granted = view->queued && placer_has_granted(resources->placer, pass->key);
    view->held = pass->activity.held;
    view->held_until = pass->activity.held_until;
    view->batched = activity_records_find(resources->records, view->resource->object.uid);
    view->known_until = activity_records_complete_until(resources->records);
    view->flush = resources->flushing;
    observe_absence(pass);
    key_calls_observe(resources->calls, pass->binding, view);
    if (pass->binding)
        observe_binding(pass);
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
        return text_equal(step->ready.reason, REASON_INVALID) || reason_is_unusable_volume(step->ready.reason) ||
               (resource->status.ready.present && reason_is_unusable_volume(resource->status.ready.reason));
    return !status->closed_activity || resource_is_pausing(resource);
}

static void write_resource(const struct resource_pass *pass, enum write_kind kind, cJSON *body, bool awaited)
{
    const struct runtime *runtime = pass->resources->runtime;
    struct write write = {kind, runtime->caches.resources, pass->view.resource, body, .background = !awaited};
    write_and_finish(runtime, write, pass->work);
}

static void write_status(const struct resource_pass *pass, const struct resource_step *step)
{
    const struct resource *resource = pass->view.resource;
    if (step->status.phase == RESOURCE_CLOSING)
        key_holds_note_closing(pass->resources->holds, pass->key);
    if (step->status.phase == RESOURCE_READY && pass->binding)
        binding_touch(pass->binding);
    write_resource(pass, WRITE_STATUS, resource_status_json(resource, &step->status, step->ready, pass->now),
                   is_awaited(resource, step));
}

static void stop_sandbox(const struct resource_pass *pass, const struct resource_step *step)
{
    if (step->loss)
        kube_event(pass->resources->runtime->events, &pass->view.resource->object, EVENT_WARNING, "SandboxLost",
                   "Ending the sandbox: %s", step->loss);
    write_resource(pass, WRITE_PATCH, sandbox_change_json(NULL, step->sandbox_state, 0), step->loss != NULL);
}

static void act(const struct resource_pass *pass, const struct resource_step *step)
{
    struct resources *resources = pass->resources;
    const struct resource *resource = pass->view.resource;
    switch (step->action) {
    case RESOURCE_WAIT:
        work_done(pass->work);
        break;
    case RESOURCE_CONFIRM_POOL:
        work_again_when_fresh(pass->work, resources->runtime->caches.pools, on_pools_fresh);
        break;
    case RESOURCE_CONFIRM_IDLE:
        activity_records_refresh(resources->records, pass->work);
        break;
    case RESOURCE_QUEUE:
        placer_add(resources->placer, pass->key, placement_of(pass));
        work_again(pass->work);
        break;
    case RESOURCE_REVIVE:
        closer_forget(resources->closer, pass->parked);
        binding_revive(pass->parked, resource);
        work_again(pass->work);
        break;
    case RESOURCE_RECLAIM:
        binding_reclaim(pass->binding, resource->status.epoch);
        work_done(pass->work);
        break;
    case RESOURCE_CONSTRUCT:
        key_calls_construct(resources->calls, pass->binding, &pass->view, pass->work);
        break;
    case RESOURCE_ASK_IDLE:
        key_calls_check_idle(resources->calls, pass->binding, &pass->view, pass->work);
        break;
    case RESOURCE_END_BINDING:
        closer_end(resources->closer, pass->binding,
                   resource->status.closing_at ? resource->status.closing_at : pass->now);
        work_done(pass->work);
        break;
    case RESOURCE_WRITE_STATUS:
        write_status(pass, step);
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
    case RESOURCE_STOP_SANDBOX:
        stop_sandbox(pass, step);
        break;
    case RESOURCE_DISCARD_VOLUME:
        volumes_discard(resources->volumes, resource, pass->work);
        break;
    }
}

static void reconcile_present(struct resource_pass *pass)
{
    observe(pass);
    struct resource_step step = resource_decide(&pass->view, pass->now);
    work_after(pass->work, "idle", step.idle_at - pass->now);
    work_after(pass->work, "lifetime", step.lifetime_at - pass->now);
    work_after(pass->work, "construct", step.retry_at - pass->now);
    work_after(pass->work, "renew", step.renew_at - pass->now);
    if (!step.wants_instance)
        placer_remove(pass->resources->placer, pass->key);
    volumes_grant(pass->resources->volumes, pass->view.resource, step.wants_instance && pass->view.granted);
    act(pass, &step);
    free(pass->view.volume.cause);
}

static void reconcile_absent(const struct resource_pass *pass)
{
    struct resources *resources = pass->resources;
    reconciler_forget(resources->reconciler, pass->key);
    placer_remove(resources->placer, pass->key);
    key_calls_forget(resources->calls, pass->key);
    absence_free(resources, find_absence(resources, pass->key));
    const struct pool *pool =
        pass->activity.held ? pool_state_pool(fleet_pool(resources->fleet, pass->activity.pool_key)) : NULL;
    if (pool && pool->keys.present && pool->keys.create_on_request)
        write_resource(pass, WRITE_CREATE, resource_new_json(pool, pass->activity.key, pass->now), true);
    else
        work_done(pass->work);
}

static void reconcile(void *context, const char *key, struct work *work)
{
    struct resources *resources = context;
    const struct resource *resource = informer_get(resources->runtime->caches.resources, key);
    struct resource_pass pass = {
        .resources = resources,
        .work = work,
        .key = key,
        .activity = key_holds_observe(resources->holds, key, resource),
        .binding = resource ? closer_current_binding(resources->closer, resource) : NULL,
        .view.resource = resource,
        .now = clock_wall(resources->runtime->process),
    };
    key_holds_notify(resources->holds, key);
    placer_review(resources->placer, key);
    end_leftovers(&pass);
    if (resource)
        reconcile_present(&pass);
    else
        reconcile_absent(&pass);
}

static void enqueue_object(void *context, const void *object)
{
    reconciler_enqueue(((struct resources *)context)->reconciler, ((const struct object *)object)->key);
}

/* The key's reconcile follows in any case, and puts the status right. */
static void on_explained(UNUSED void *context, UNUSED enum write_outcome outcome, UNUSED const char *message)
{
}

/* A call for a deleted resource of the same name keeps this one from being reconciled, for up to its timeout. */
static void explain_wait_for_call(const struct resources *resources, const struct resource *resource)
{
    const struct runtime *runtime = resources->runtime;
    if (resource->status.ready.present || !key_calls_hold_up(resources->calls, resource))
        return;
    struct condition waits = condition_of(false, "WaitingForClose", "a call for the key's last binding has not ended");
    cJSON *status = resource_status_json(resource, &resource->status, waits, clock_wall(runtime->process));
    write_start(runtime, (struct write){WRITE_STATUS, runtime->caches.resources, resource, status, .background = true},
                on_explained, NULL);
}

static void on_resource(void *context, const void *before, const void *after)
{
    struct resources *resources = context;
    enqueue_object(resources, after ? after : before);
    if (after)
        explain_wait_for_call(resources, after);
    /* A resource of the same name that comes next did not live to see its Pool deleted. */
    struct pool_absence *absence = after ? NULL : find_absence(resources, ((const struct object *)before)->key);
    if (absence)
        absence->deleted = false;
    if (before && after)
        transitions_announce(resources->runtime, before, after);
}

static void note_pool_deleted(void *context, const void *object)
{
    const struct resource *resource = object;
    if (resource->owner_uid)
        return;
    absence_for(context, resource->object.key)->deleted = true;
    enqueue_object(context, resource);
}

static void on_pool(void *context, const void *before, const void *after)
{
    struct resources *resources = context;
    const struct pool *old = before;
    const struct pool *new = after;
    const char *key = ((const struct object *)(after ? after : before))->key;
    if (old && !old->object.deleting && (!new || (new->object.deleting && !new->orphans)))
        informer_index_each(resources->by_pool, key, note_pool_deleted, resources);
    if (!object_spec_changed(before, after))
        return;
    informer_index_each(resources->by_pool, key, enqueue_object, resources);
    key_holds_enqueue(resources->holds, key);
}

static void on_binding(void *context, struct binding *binding)
{
    reconciler_enqueue(((struct resources *)context)->reconciler, binding_resource_key(binding));
}

struct resources *resources_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers,
                                  struct volumes *volumes)
{
    struct resources *resources = memory_new(struct resources);
    *resources = (struct resources){
        .runtime = runtime,
        .fleet = fleet,
        .volumes = volumes,
        .by_pool = informer_index(runtime->caches.resources, resource_pool_key),
        .listener = {.context = resources,
                     .binding_changed = on_binding,
                     .binding_drained = on_binding,
                     .binding_gone = on_binding},
    };
    map_init(&resources->absences, &runtime->process->hash_seed);
    resources->reconciler = reconciler_new(runtime, "keyedresource", reconcile, resources);
    resources->placer = placer_start(runtime, fleet, volumes, resources->reconciler);
    resources->closer = closer_start(runtime, fleet, handlers);
    resources->calls = key_calls_new(runtime, fleet, handlers);
    resources->holds = key_holds_new(runtime, fleet, volumes, resources->closer, resources->reconciler);
    resources->records = activity_records_start(runtime);
    volumes_report_to(volumes, resources->reconciler);
    fleet_listen(fleet, &resources->listener);
    informer_subscribe(runtime->caches.resources, &resources->resource_events, on_resource, resources);
    informer_subscribe(runtime->caches.pools, &resources->pool_events, on_pool, resources);
    resources->first_pass = first_pass_start(runtime, fleet, resources->reconciler);
    return resources;
}

struct key_holds *resources_key_holds(const struct resources *resources)
{
    return resources->holds;
}

void resources_flush(struct resources *resources)
{
    resources->flushing = true;
    key_holds_enqueue(resources->holds, NULL);
}

void resources_stop(struct resources *resources)
{
    informer_unsubscribe(&resources->resource_events);
    informer_unsubscribe(&resources->pool_events);
    fleet_unlisten(&resources->listener);
    map_for_each(absence, &resources->absences, struct pool_absence, node)
        absence_free(resources, absence);
    first_pass_free(resources->first_pass);
    activity_records_free(resources->records);
    key_holds_free(resources->holds);
    key_calls_free(resources->calls);
    closer_free(resources->closer);
    placer_free(resources->placer);
    reconciler_free(resources->reconciler);
    free(resources);
}
