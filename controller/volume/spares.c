/*
 * Reconciles a spare and its volume, which share a name. The pod is made first, so that the volume can name it by UID
 * and is certain to be unused once that pod has gone.
 */
#include "controller/volume/spares.h"

#include "base/text.h"

#include <assert.h>

/* Provisioning a cloud disk takes some seconds. */
#define PENDING_WORTH_TELLING (15 * SECOND)
/* A rival is one write away from being settled, and only a change of leader or a lost answer leaves one. */
#define RIVAL_CHECK 200

struct spare_volumes {
    const struct volume_parts *parts;
    struct reconciler *reconciler;
    struct fleet_listener listener;
};

/* One reconcile. */
struct spare_pass {
    struct spare_volumes *spares;
    struct work *work;
    struct instance *instance; /* or NULL */
    struct spare_view view;
    struct key_id claimant_id;
};

static bool was_made_as_spare(const struct pod *pod)
{
    return pod->volume && pod->volume->spec_hash;
}

/* The instance that was made as a spare under this name, or NULL. */
static struct instance *find_spare(const struct volume_parts *parts, const char *key)
{
    const struct pod *pod = informer_get(parts->runtime->caches.pods, key);
    bool is_spare = pod && was_made_as_spare(pod) && text_equal(pod->volume->key, key);
    return is_spare ? fleet_instance(parts->fleet, pod->object.uid) : NULL;
}

/* The key that a pod lists, or NULL. */
static const char *key_on(const struct pod *pod)
{
    return pod && pod->ledger.claim_count == 1 ? pod->ledger.claims[0].key : NULL;
}

static void observe_claimant(struct spare_pass *pass)
{
    const struct volume_parts *parts = pass->spares->parts;
    struct spare_view *view = &pass->view;
    const char *key = key_on(view->pod);
    const struct resource *resource =
        key && view->pool ? informer_get(parts->runtime->caches.resources, resource_cache_key(view->pool, key).text)
                          : NULL;
    if (!resource)
        return;
    const struct binding *binding = fleet_binding(parts->fleet, resource->object.key);
    while (binding && binding_instance(binding) != pass->instance)
        binding = binding_twin(binding);
    struct binding_status status = binding ? binding_status(binding) : (struct binding_status){0};
    if (!binding || status.released || !text_equal(status.claim.resource_uid, resource->object.uid))
        return;
    pass->claimant_id = key_id(resource->pool_key, key);
    view->claimant = resource->status.phase < RESOURCE_CLOSING ? resource : NULL;
    view->claimants_volumes = volume_catalog_census(parts->catalog, pass->claimant_id.text).count;
    view->touched = status.touched;
    view->rivalled = adoptions_rival(parts->adoptions, work_key(pass->work), pass->claimant_id.text) ||
                     adoptions_rival(parts->adoptions, work_key(pass->work), resource->pool_key);
}

static void observe(struct spare_pass *pass)
{
    const struct volume_parts *parts = pass->spares->parts;
    struct spare_view *view = &pass->view;
    view->volume = informer_get(volume_catalog_cache(parts->catalog), work_key(pass->work));
    const struct instance *owner = fleet_instance(parts->fleet, view->volume ? view->volume->spare_of : NULL);
    view->owner_lives = owner && !instance_pod(owner)->stopped;
    if (!pass->instance)
        return;
    const struct pool_state *state = instance_pool_state(pass->instance);
    view->pod = instance_pod(pass->instance);
    view->leaving = instance_is_leaving(pass->instance);
    if (pool_has_volumes(pool_state_pool(state)) && !pool_state_is_deleted(state))
        view->pool = pool_state_pool(state);
    observe_claimant(pass);
}

/* While there is no volume, the fleet keeps the refusal that on_created gave it. */
static void tell_fleet(const struct spare_pass *pass)
{
    const struct spare_view *view = &pass->view;
    if (!view->pod || !view->volume)
        return;
    const char *wait = view->pod->volume->wait;
    bool waits = !view->pod->problem && !view->pod->running && (view->volume->phase == VOLUME_PENDING || wait);
    duration left = instance_seen_at(pass->instance) + PENDING_WORTH_TELLING -
                    clock_monotonic(pass->spares->parts->runtime->process);
    work_after(pass->work, "pending", waits && left > 0 ? left : NEVER);
    AUTO_FREE struct cause *trouble =
        waits && left <= 0 ? cause_format(REASON_VOLUME_PENDING, "%s",
                                          wait ? wait : "its PersistentVolumeClaim is Pending: see the claim's Events")
                           : NULL;
    instance_set_volume(pass->instance, spare_is_fresh(view), trouble);
}

static void on_created(void *context, const char *key, const struct cause *refusal)
{
    struct instance *instance = find_spare(((struct spare_volumes *)context)->parts, key);
    if (instance && refusal)
        instance_set_volume(instance, false, refusal);
}

static void tell_claimant(const struct volume_parts *parts, const struct pod *pod, const struct cause *cause)
{
    struct active_key *key = key_on(pod) ? active_keys_get(parts->keys, key_id(pod->pool_key, key_on(pod)).text) : NULL;
    if (!key || cause_equal(active_key_wake(key)->failure, cause))
        return;
    active_key_note_failure(key, cause, NULL);
    reconciler_enqueue(parts->resources, active_key_resource(key));
}

static void on_adopted(void *context, const char *key, const struct cause *refusal)
{
    const struct volume_parts *parts = ((struct spare_volumes *)context)->parts;
    if (refusal)
        tell_claimant(parts, informer_get(parts->runtime->caches.pods, key), refusal);
}

/* If the volume cannot be given back, the key leaves the pod and reports that it has two volumes. */
static void on_returned(void *context, const char *key, const struct cause *refusal)
{
    struct instance *instance = find_spare(((struct spare_volumes *)context)->parts, key);
    if (instance && refusal)
        instance_drain(instance);
}

static void replace_pod(const struct spare_pass *pass)
{
    const struct spare_view *view = &pass->view;
    assert(view->pod);
    if (view->volume || view->pod->running)
        instance_replace(pass->instance, (struct cause){"VolumeTaken", "a spare's PersistentVolumeClaim was deleted, "
                                                                       "relabelled or lost"});
    else
        instance_drain(pass->instance);
}

static void act(const struct spare_pass *pass, enum spare_action action)
{
    const struct volume_parts *parts = pass->spares->parts;
    const struct spare_view *view = &pass->view;
    struct volume_write write = {{WRITE_PATCH, volume_catalog_cache(parts->catalog), view->volume},
                                 REASON_VOLUME_UPDATE_REFUSED,
                                 .context = pass->spares};
    work_after(pass->work, "rival", action == SPARE_AWAIT_RIVAL ? RIVAL_CHECK : NEVER);
    switch (action) {
    case SPARE_WAIT:
        work_done(pass->work);
        return;
    case SPARE_REPLACE_POD:
        replace_pod(pass);
        work_done(pass->work);
        return;
    case SPARE_AWAIT_RIVAL:
        tell_claimant(parts, view->pod,
                      &(struct cause){REASON_WAITING_FOR_VOLUME,
                                      "an earlier spare's PersistentVolumeClaim has to be deleted first"});
        work_done(pass->work);
        return;
    case SPARE_CREATE:
        write.write.kind = WRITE_CREATE;
        write.write.body = volume_new_json(view->pool, &view->pod->object);
        write.reason = "InvalidClaim";
        write.ended = on_created;
        break;
    case SPARE_ADOPT:
        assert(view->claimant);
        adoptions_add(parts->adoptions, work_key(pass->work), pass->claimant_id.text);
        write.write.body = volume_adoption_json(view->claimant->key);
        write.ended = on_adopted;
        break;
    case SPARE_RETURN:
        assert(view->pod);
        adoptions_add(parts->adoptions, work_key(pass->work), pass->claimant_id.text);
        write.write.body = volume_return_json(view->pod->object.uid);
        write.ended = on_returned;
        break;
    case SPARE_DELETE:
        write.write.kind = WRITE_DELETE;
        break;
    }
    volume_writer_start(parts->writer, write, pass->work);
}

static void reconcile(void *context, const char *key, struct work *work)
{
    struct spare_volumes *spares = context;
    struct spare_pass pass = {spares, work, find_spare(spares->parts, key)};
    enum cache_access access = volume_catalog_access(spares->parts->catalog);
    if (!pass.instance)
        reconciler_forget(spares->reconciler, key);
    if (access == CACHE_REFUSED && pass.instance && !instance_pod(pass.instance)->ledger.used) {
        AUTO_FREE struct cause *cause = volume_access_cause(access);
        instance_set_volume(pass.instance, false, cause);
    }
    if (access != CACHE_READY) {
        work_done(work);
        return;
    }
    observe(&pass);
    tell_fleet(&pass);
    act(&pass, spare_decide(&pass.view));
}

void spare_volumes_enqueue(struct spare_volumes *spares, const char *volume_key)
{
    reconciler_enqueue(spares->reconciler, volume_key);
}

static void enqueue_pod(struct spare_volumes *spares, const struct pod *pod)
{
    if (was_made_as_spare(pod))
        spare_volumes_enqueue(spares, pod->volume->key);
}

/*
 * An earlier leader sent an adoption only for a pod that recorded a key. If the pod no longer says which key that was,
 * the doubt covers all keys of its pool.
 */
static void doubt_earlier_adoption(const struct volume_parts *parts, const struct volume *volume)
{
    const struct instance *owner = fleet_instance(parts->fleet, volume->spare_of);
    const struct pod *pod = owner ? instance_pod(owner) : NULL;
    if (volume->object.deleting || (pod && !pod->ledger.used && !instance_is_missing(owner)))
        return;
    adoptions_add(parts->adoptions, volume->object.key,
                  key_on(pod) ? key_id(volume->pool_key, key_on(pod)).text : volume->pool_key);
}

void spare_volumes_review(struct spare_volumes *spares)
{
    const struct volume_parts *parts = spares->parts;
    informer_for_each(pod, parts->runtime->caches.pods, struct pod)
        enqueue_pod(spares, pod);
    informer_for_each(volume, volume_catalog_cache(parts->catalog), struct volume) {
        if (!volume->spare_of)
            continue;
        doubt_earlier_adoption(parts, volume);
        spare_volumes_enqueue(spares, volume->object.key);
    }
}

static void on_instance_changed(void *context, struct instance *instance)
{
    enqueue_pod(context, instance_pod(instance));
}

static void on_instance_gone(void *context, struct instance *instance, UNUSED struct pool_state *former)
{
    on_instance_changed(context, instance);
}

struct spare_volumes *spare_volumes_start(const struct volume_parts *parts)
{
    struct spare_volumes *spares = memory_new(struct spare_volumes);
    *spares = (struct spare_volumes){
        .parts = parts,
        .reconciler = reconciler_new(parts->runtime, "spare-volume", reconcile, spares),
        .listener = {.context = spares, .instance_changed = on_instance_changed, .instance_gone = on_instance_gone},
    };
    fleet_listen(parts->fleet, &spares->listener);
    return spares;
}

void spare_volumes_free(struct spare_volumes *spares)
{
    fleet_unlisten(&spares->listener);
    reconciler_free(spares->reconciler);
    free(spares);
}
