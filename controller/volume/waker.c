/* Reconciles each active key that has a volume, by the key's id. */
#include "controller/volume/waker.h"

#include "base/text.h"
#include "controller/pool/agent_manifest.h"
#include "controller/pool/manifest.h"
#include "controller/runtime/sandbox_setup.h"

/* A pod whose containers have run this long without becoming ready is tried with another template, if there is one. */
#define SHORTEST_PATIENCE (30 * SECOND)
/* The same before they run. Pulling an image or attaching a disk can rightly take minutes. */
#define SCHEDULED_PATIENCE (5 * MINUTE)

struct waker {
    const struct volume_parts *parts;
    const struct pools *pools;
    struct reconciler *reconciler;
    struct fleet_listener listener;
};

/* One reconcile. */
struct wake_pass {
    struct waker *waker;
    struct work *work;
    struct active_key *key;
    const struct resource *resource;
    const struct pool_state *state;
    instant now;
};

/* The template for a key's next pod, or NULL for the current one. A broken rollout must not lock users out. */
static const struct revision *choose_template(const struct wake_pass *pass, const char *failed_revision)
{
    const struct pools *pools = pass->waker->pools;
    bool fails =
        pools_fall_back(pools, pass->state) || text_equal(failed_revision, pool_state_pool(pass->state)->revision);
    return fails ? pools_last_good_template(pools, pass->state) : NULL;
}

/* Only a failure of the current template is remembered, so that a key does not go back and forth between two. */
static const char *if_current(const struct pool *pool, const char *revision)
{
    return pool && text_equal(pool->revision, revision) ? revision : NULL;
}

/* NULL for no key, and for one that has no KeyedResource. */
static const struct resource *resource_of(const struct volume_parts *parts, const struct active_key *key)
{
    return key ? informer_get(parts->runtime->caches.resources, active_key_resource(key)) : NULL;
}

static void note_failure(const struct waker *waker, struct active_key *key, const struct cause *cause,
                         const char *revision)
{
    if (!key)
        return;
    active_key_note_failure(key, cause, revision);
    reconciler_enqueue(waker->parts->resources, active_key_resource(key));
}

static void on_opened(void *context, const char *id, const struct cause *refusal)
{
    const struct waker *waker = context;
    if (refusal)
        note_failure(waker, active_keys_get(waker->parts->keys, id), refusal, NULL);
}

static void on_created(void *context, const char *id, const struct cause *refusal)
{
    const struct waker *waker = context;
    const struct volume_parts *parts = waker->parts;
    struct active_key *key = active_keys_get(parts->keys, id);
    const struct resource *resource = resource_of(parts, key);
    const struct pool *pool = resource ? pool_state_pool(fleet_pool(parts->fleet, resource->pool_key)) : NULL;
    if (refusal)
        note_failure(waker, key, refusal, pool ? pool->revision : NULL);
}

static void on_create_settled(void *context, const char *resource)
{
    reconciler_enqueue(((const struct waker *)context)->parts->resources, resource);
}

/* The write is conditional, so it also shows that the volume is still this key's. */
static void open_volume(const struct wake_pass *pass, const struct volume *volume)
{
    const struct volume_parts *parts = pass->waker->parts;
    struct write write = {WRITE_PATCH, volume_catalog_cache(parts->catalog), volume,
                          volume_opening_json(pass->resource)};
    volume_writer_start(parts->writer,
                        (struct volume_write){write, REASON_VOLUME_UPDATE_REFUSED, NULL, on_opened, pass->waker},
                        pass->work);
}

static void create_pod(const struct wake_pass *pass, const struct volume *volume)
{
    const struct volume_parts *parts = pass->waker->parts;
    const struct revision *earlier = choose_template(pass, active_key_wake(pass->key)->failed_revision);
    cJSON *pod = manifest_waking_pod(pool_state_pool(pass->state), earlier, pass->resource, volume->object.name);
    manifest_add_agent(pod, pool_state_pool(pass->state), parts->runtime);
    const char *name = json_string(json_at(pod, "metadata", "name"), "");
    if (informer_get(parts->runtime->caches.pods, object_key(volume->object.namespace, name).text)) {
        AUTO_FREE struct cause *cause =
            cause_format("CreateRefused", "pod %s exists already, with another volume", name);
        note_failure(pass->waker, pass->key, cause, NULL);
        cJSON_Delete(pod);
        work_again(pass->work);
        return;
    }
    struct write write = {WRITE_CREATE, parts->runtime->caches.pods, .body = pod};
    volume_writer_start(parts->writer,
                        (struct volume_write){write, "InvalidTemplate", NULL, on_created, pass->waker,
                                              pass->resource->object.key, on_create_settled},
                        pass->work);
}

/* A pod that cannot start is left to Kubernetes, unless the key's next pod would have another template. */
static void replace_if_stuck(const struct wake_pass *pass, struct instance *instance)
{
    const struct pod *pod = instance_pod(instance);
    const struct pool *pool = pool_state_pool(pass->state);
    const struct wake_state *wake = active_key_wake(pass->key);
    active_key_set_stage(pass->key, pod->running ? WAKE_RUNNING : pod->node ? WAKE_SCHEDULED : WAKE_UNSCHEDULED);
    duration patience =
        MAX(pod->running ? SHORTEST_PATIENCE : SCHEDULED_PATIENCE, 3 * pool_state_figures(pass->state)->start_time);
    instant stuck_at = pod->problem ? 0 : pod->node ? wake->stage_since + patience : NEVER;
    work_after(pass->work, "patience", pass->now < stuck_at ? stuck_at - pass->now : NEVER);
    if (pass->now < stuck_at)
        return;
    const struct revision *next =
        choose_template(pass, if_current(pool, pod->revision) ? pod->revision : wake->failed_revision);
    if (!text_equal(pod->revision, next ? next->hash : pool->revision))
        instance_drain(instance);
}

static bool may_create_pod(const struct wake_pass *pass, const struct volume_census *census)
{
    const struct volume_parts *parts = pass->waker->parts;
    const struct wake_state *wake = active_key_wake(pass->key);
    AUTO_FREE struct cause *fault = volume_census_fault(census);
    return wake->granted && census->count && !fault && !parts->runtime->settled &&
           pass->resource->status.phase == RESOURCE_PENDING &&
           !sandbox_setup_obstacle(parts->runtime, pool_state_pool(pass->state)) &&
           !volume_catalog_occupant(parts->catalog, census->first->object.key);
}

static void reconcile(void *context, const char *id, struct work *work)
{
    struct waker *waker = context;
    const struct volume_parts *parts = waker->parts;
    struct wake_pass pass = {waker, work, active_keys_get(parts->keys, id), .now = clock_wall(parts->runtime->process)};
    pass.resource = resource_of(parts, pass.key);
    pass.state = pass.resource ? fleet_pool(parts->fleet, pass.resource->pool_key) : NULL;
    if (!pass.resource || pass.resource->object.error || !pool_has_volumes(pool_state_pool(pass.state)) ||
        volume_catalog_access(parts->catalog) != CACHE_READY) {
        reconciler_forget(waker->reconciler, id);
        work_done(work);
        return;
    }
    struct volume_census census = volume_catalog_census(parts->catalog, id);
    const struct binding *binding = fleet_binding(parts->fleet, pass.resource->object.key);
    struct instance *instance = binding ? binding_instance(binding) : NULL;
    if (instance && instance_is_waking(instance) && !instance_is_leaving(instance))
        replace_if_stuck(&pass, instance);
    duration backoff = active_key_wake(pass.key)->retry_at - pass.now;
    work_after(work, "backoff", backoff > 0 ? backoff : NEVER);
    if (backoff > 0 || (!census.stamped && (binding || !may_create_pod(&pass, &census))))
        work_done(work);
    else if (census.stamped)
        open_volume(&pass, census.stamped);
    else if (!volume_is_open_for(census.first, pass.resource))
        open_volume(&pass, census.first);
    else
        create_pod(&pass, census.first);
}

void waker_enqueue(struct waker *waker, const char *key_id)
{
    if (active_keys_get(waker->parts->keys, key_id))
        reconciler_enqueue(waker->reconciler, key_id);
}

static struct key_id id_of(const struct binding *binding)
{
    return key_id(instance_pod(binding_instance(binding))->pool_key, binding_status(binding).claim.key);
}

static void on_binding_changed(void *context, struct binding *binding)
{
    if (instance_is_waking(binding_instance(binding)))
        waker_enqueue(context, id_of(binding).text);
}

static void on_binding_gone(void *context, struct binding *binding)
{
    struct waker *waker = context;
    const struct instance *instance = binding_instance(binding);
    const struct pod *pod = instance_pod(instance);
    struct active_key *key =
        instance_is_waking(instance) ? active_keys_get(waker->parts->keys, id_of(binding).text) : NULL;
    if (!key)
        return;
    struct cause why = pod->problem ? *pod->problem : (struct cause){"PodFailed", "it ended before it was ready"};
    AUTO_FREE struct cause *cause = cause_format(why.reason, "pod %s: %s", pod->object.name, why.message);
    active_key_set_stage(key, WAKE_UNSCHEDULED);
    note_failure(waker, key, cause, if_current(instance_pool(instance), pod->revision));
}

struct waker *waker_start(const struct volume_parts *parts, const struct pools *pools)
{
    struct waker *waker = memory_new(struct waker);
    *waker = (struct waker){
        .parts = parts,
        .pools = pools,
        .reconciler = reconciler_new(parts->runtime, "wake", reconcile, waker),
        .listener = {.context = waker, .binding_changed = on_binding_changed, .binding_gone = on_binding_gone},
    };
    fleet_listen(parts->fleet, &waker->listener);
    return waker;
}

void waker_free(struct waker *waker)
{
    fleet_unlisten(&waker->listener);
    reconciler_free(waker->reconciler);
    free(waker);
}
