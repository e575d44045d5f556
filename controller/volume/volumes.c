/* Puts the parts together, and passes each change in the caches on to whoever it concerns. */
#include "controller/volume/volumes.h"

#include "controller/runtime/sandbox_setup.h"
#include "controller/volume/retention.h"
#include "controller/volume/spares.h"
#include "controller/volume/waker.h"

/* A review of all keys goes in steps, which take about a millisecond each. */
#define SCANS_PER_STEP 512

struct volumes {
    struct volume_parts parts;
    struct spare_volumes *spares;
    struct waker *waker;
    struct retention *retention;
    struct informer_index *resources_by_pool;
    struct map_scan review;
    struct timer review_step;
    struct informer_subscription pool_events, pod_events, resource_events;
};

static bool is_ready(const struct volumes *volumes)
{
    return volume_catalog_access(volumes->parts.catalog) == CACHE_READY;
}

static struct key_id id_of(const struct resource *resource)
{
    return key_id(resource->pool_key, resource->key);
}

/* NULL if the fleet has no such Pool. */
static const struct pool *pool_of(const struct volumes *volumes, const struct resource *resource)
{
    return pool_state_pool(fleet_pool(volumes->parts.fleet, resource->pool_key));
}

static bool wants_volume(const struct volumes *volumes, const struct resource *resource)
{
    return pool_has_volumes(pool_of(volumes, resource));
}

struct key_volume volumes_judge(const struct volumes *volumes, const struct resource *resource,
                                const struct binding *binding)
{
    const struct volume_parts *parts = &volumes->parts;
    const struct instance *instance = binding ? binding_instance(binding) : NULL;
    struct key_volume_view view = {.wanted = wants_volume(volumes, resource) && !resource->object.error,
                                   .pod = instance ? instance_pod(instance) : NULL};
    /* A sandbox's volume is still there while its Pool has none, and must be found to be kept or deleted. */
    view.wanted |= resource->sandbox && resource->status.volume && !view.pod;
    if (!view.wanted && !(view.pod && view.pod->volume))
        return (struct key_volume){0};
    struct key_id id = id_of(resource);
    const struct wake_state *wake = active_key_wake(active_keys_get(parts->keys, id.text));
    view.key_id = id.text;
    view.access = volume_catalog_access(parts->catalog);
    view.census = volume_catalog_census(parts->catalog, id.text);
    view.occupant = view.census.first ? volume_catalog_occupant(parts->catalog, view.census.first->object.key) : NULL;
    const struct cause *no_agent = sandbox_setup_obstacle(parts->runtime, pool_of(volumes, resource));
    view.failure = no_agent && !view.pod ? no_agent : wake->failure;
    /* No volume has the empty name, so an adoption of any volume counts. */
    view.adopting = resource->sandbox && (adoptions_rival(parts->adoptions, "", id.text) ||
                                          adoptions_rival(parts->adoptions, "", resource->pool_key));
    view.retry_at = wake->retry_at;
    if (view.pod && view.pod->volume) {
        view.mounted = informer_get(volume_catalog_cache(parts->catalog), view.pod->volume->key);
        view.relisting =
            view.mounted && !informer_reached(volume_catalog_cache(parts->catalog), view.mounted->object.version);
        view.waking = instance_is_waking(instance);
        view.touched = binding_status(binding).touched;
        view.relabelling = adoptions_has(parts->adoptions, view.pod->volume->key);
    }
    return key_volume_judge(&view, clock_wall(parts->runtime->process));
}

void volumes_grant(struct volumes *volumes, const struct resource *resource, bool granted)
{
    if (!wants_volume(volumes, resource) || resource->object.error)
        return;
    struct key_id id = id_of(resource);
    struct active_key *key = active_keys_get(volumes->parts.keys, id.text);
    if (key)
        active_key_set_granted(key, granted);
    if (granted)
        waker_enqueue(volumes->waker, id.text);
}

void volumes_discard(struct volumes *volumes, const struct resource *resource, struct work *work)
{
    const struct volume_catalog *catalog = volumes->parts.catalog;
    struct volume_census census = volume_catalog_census(catalog, id_of(resource).text);
    write_and_finish(volumes->parts.runtime, (struct write){WRITE_DELETE, volume_catalog_cache(catalog), census.first},
                     work);
}

struct active_key *volumes_hold(struct volumes *volumes, const struct pool *pool, const char *key)
{
    return pool_has_volumes(pool) ? active_keys_hold(volumes->parts.keys, pool, key) : NULL;
}

static void tell_key(const struct volumes *volumes, const char *id)
{
    const struct active_key *key = active_keys_get(volumes->parts.keys, id);
    waker_enqueue(volumes->waker, id);
    if (key)
        reconciler_enqueue(volumes->parts.resources, active_key_resource(key));
}

static void tell_named_key(const struct volumes *volumes, const struct object *object, const char *pool_key,
                           const char *key)
{
    struct object_key name = object_key(object->namespace, resource_name(object_key_name(pool_key), key).text);
    if (informer_get(volumes->parts.runtime->caches.resources, name.text))
        reconciler_enqueue(volumes->parts.resources, name.text);
}

/*
 * The ids find only active keys. A released key, whose status still names the volume, is found by the annotation. A key
 * that is about to adopt the volume is found by its claim on the pod.
 */
static void tell_keys_of(const struct volumes *volumes, const struct volume *volume)
{
    if (!volume)
        return;
    const struct pod *pod = volume_catalog_occupant(volumes->parts.catalog, volume->object.key);
    tell_key(volumes, volume->key_id);
    tell_key(volumes, volume->rival_id);
    if (volume->key)
        tell_named_key(volumes, &volume->object, volume->pool_key, volume->key);
    for (int i = 0; pod && i < pod->ledger.claim_count; i++)
        tell_named_key(volumes, &pod->object, pod->pool_key, pod->ledger.claims[i].key);
}

static void review_volume(void *context, const void *volume)
{
    struct volumes *volumes = context;
    spare_volumes_enqueue(volumes->spares, ((const struct object *)volume)->key);
    retention_enqueue(volumes->retention, ((const struct object *)volume)->key);
}

static void review_volumes_of(void *context, const char *id)
{
    volume_catalog_each(((struct volumes *)context)->parts.catalog, id, review_volume, context);
}

static void on_volume(void *context, const void *before, const void *after)
{
    struct volumes *volumes = context;
    const struct object *volume = after ? after : before;
    adoptions_end(volumes->parts.adoptions, volume->key);
    if (!is_ready(volumes))
        return;
    retention_observe(volumes->retention, before, after);
    review_volume(volumes, volume);
    /* It may be why another volume, which the key has just adopted, must be given back. */
    if (after) {
        review_volumes_of(volumes, volume_key_id(after));
        review_volumes_of(volumes, volume_rival_id(after));
    }
    tell_keys_of(volumes, before);
    tell_keys_of(volumes, after);
}

static void review_resource(void *context, const char *key)
{
    struct volumes *volumes = context;
    const struct resource *resource = informer_get(volumes->parts.runtime->caches.resources, key);
    if (!resource->status.volume && !wants_volume(volumes, resource))
        return;
    reconciler_enqueue(volumes->parts.resources, key);
    waker_enqueue(volumes->waker, id_of(resource).text);
}

static void review_more_resources(struct timer *timer)
{
    struct volumes *volumes = container_of(timer, struct volumes, review_step);
    for (int i = 0; i < SCANS_PER_STEP; i++) {
        if (!informer_scan(volumes->parts.runtime->caches.resources, &volumes->review))
            return;
    }
    timer_start(timer, 0);
}

void volumes_review(struct volumes *volumes)
{
    spare_volumes_review(volumes->spares);
    retention_review(volumes->retention, NULL);
    volumes->review = (struct map_scan){review_resource, volumes};
    review_more_resources(&volumes->review_step);
}

static void on_access_changed(void *volumes)
{
    volumes_review(volumes);
}

static void on_pod(void *context, const void *before, const void *after)
{
    struct volumes *volumes = context;
    const struct pod *pod = after ? after : before;
    if (!pod->volume || (before && after) || !is_ready(volumes))
        return;
    retention_enqueue(volumes->retention, pod->volume->key);
    tell_keys_of(volumes, informer_get(volume_catalog_cache(volumes->parts.catalog), pod->volume->key));
}

static void observe_resource(void *context, const void *object)
{
    struct volumes *volumes = context;
    const struct resource *resource = object;
    const struct resource_status *status = &resource->status;
    bool active = !resource->object.error && wants_volume(volumes, resource) &&
                  (status->phase != RESOURCE_RELEASED || resource_is_woken(resource));
    active_keys_observe(volumes->parts.keys, resource, active);
    if (!active)
        return;
    struct key_id id = id_of(resource);
    if (status->phase == RESOURCE_READY)
        active_key_clear_failures(active_keys_get(volumes->parts.keys, id.text));
    waker_enqueue(volumes->waker, id.text);
}

static void on_resource(void *context, const void *before, const void *after)
{
    struct volumes *volumes = context;
    if (after)
        observe_resource(volumes, after);
    else
        active_keys_observe(volumes->parts.keys, before, false);
}

/* A new spec may cure a refusal. */
static void observe_anew(void *context, const void *object)
{
    const struct volumes *volumes = context;
    const struct resource *resource = object;
    active_key_clear_failures(active_keys_get(volumes->parts.keys, id_of(resource).text));
    observe_resource(context, object);
}

/* The fleet has subscribed earlier, so it knows of the change already. */
static void on_pool(void *context, const void *before, const void *after)
{
    struct volumes *volumes = context;
    const struct pool *pool = after ? after : before;
    bool matters = pool_has_volumes(before) || pool_has_volumes(after) || pool->object.error ||
                   (before && ((const struct object *)before)->error);
    if (!matters || !object_spec_changed(before, after))
        return;
    informer_index_each(volumes->resources_by_pool, pool->object.key, observe_anew, volumes);
    retention_review(volumes->retention, pool->object.key);
}

struct volumes *volumes_start(const struct runtime *runtime, struct fleet *fleet, const struct pools *pools)
{
    struct volumes *volumes = memory_new(struct volumes);
    struct optional_cache_options events = {
        .context = volumes, .object_changed = on_volume, .access_changed = on_access_changed};
    volumes->parts = (struct volume_parts){
        .runtime = runtime,
        .fleet = fleet,
        .catalog = volume_catalog_start(runtime, events),
        .keys = active_keys_new(runtime->process, review_volumes_of, volumes),
        .adoptions = adoptions_new(runtime->process),
        .writer = volume_writer_new(runtime),
    };
    timer_init(&volumes->review_step, runtime->process, review_more_resources);
    volumes->spares = spare_volumes_start(&volumes->parts);
    volumes->waker = waker_start(&volumes->parts, pools);
    volumes->retention = retention_start(&volumes->parts);
    volumes->resources_by_pool = informer_index(runtime->caches.resources, resource_pool_key);
    informer_subscribe(runtime->caches.pools, &volumes->pool_events, on_pool, volumes);
    informer_subscribe(runtime->caches.pods, &volumes->pod_events, on_pod, volumes);
    informer_subscribe(runtime->caches.resources, &volumes->resource_events, on_resource, volumes);
    informer_for_each(pool, runtime->caches.pools, struct object) {
        if (pool_has_volumes(pool_state_pool(fleet_pool(fleet, pool->key))))
            informer_index_each(volumes->resources_by_pool, pool->key, observe_resource, volumes);
    }
    return volumes;
}

void volumes_report_to(struct volumes *volumes, struct reconciler *resources)
{
    volumes->parts.resources = resources;
}

bool volumes_creating(const struct volumes *volumes)
{
    return volume_writer_creates_pods(volumes->parts.writer);
}

bool volumes_may_create_pod(const struct volumes *volumes, const char *resource)
{
    return volume_writer_may_create_pod(volumes->parts.writer, resource);
}

void volumes_stop(struct volumes *volumes)
{
    informer_unsubscribe(&volumes->pool_events);
    informer_unsubscribe(&volumes->pod_events);
    informer_unsubscribe(&volumes->resource_events);
    timer_stop(&volumes->review_step);
    retention_free(volumes->retention);
    waker_free(volumes->waker);
    spare_volumes_free(volumes->spares);
    volume_writer_free(volumes->parts.writer);
    adoptions_free(volumes->parts.adoptions);
    active_keys_free(volumes->parts.keys);
    volume_catalog_free(volumes->parts.catalog);
    free(volumes);
}
