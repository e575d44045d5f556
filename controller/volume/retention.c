/* Reconciles each volume that is a key's. A sleeping key costs one timer here, and only with `retainFor`. */
#include "controller/volume/retention.h"

#include "base/log.h"
#include "base/text.h"
#include "informer/freshness.h"

#include <assert.h>

struct retention {
    const struct volume_parts *parts;
    struct reconciler *reconciler;
    struct write_throttle *throttle;
    struct list confirmations;
    struct map reimports;
};

/* A volume that came into the cache with a stamp. It was out of the pool for a time, and may have been in use. */
struct reimport {
    struct map_node node;
    char volume_key[];
};

/* A delete rests on two absences: nobody has raised `retainFor`, and nobody has asked for the key. */
struct confirmation {
    struct list_node node;
    struct retention *retention;
    struct work *work;
    struct throttle_lane *lane;
    struct freshness_wait *wait;
    bool pools_are_fresh;
};

static struct retention_view observe(const struct retention *retention, const char *key)
{
    const struct volume_parts *parts = retention->parts;
    const struct volume *volume = informer_get(volume_catalog_cache(parts->catalog), key);
    if (!volume || volume_catalog_access(parts->catalog) != CACHE_READY)
        return (struct retention_view){0};
    const struct pool *pool = informer_get(parts->runtime->caches.pools, volume->pool_key);
    return (struct retention_view){
        .volume = volume,
        .pool = pool && !pool->object.error && !pool->object.deleting ? pool : NULL,
        .open = active_keys_get(parts->keys, volume->key_id) || volume_catalog_occupant(parts->catalog, key),
        .reimported = map_find(&retention->reimports, key) != NULL,
    };
}

static void on_deleted(void *context, const char *key, const struct cause *refusal)
{
    const struct retention *retention = context;
    if (!refusal)
        log_info(retention->parts->runtime->process, "deleted a volume whose retainFor has passed", "claim", key);
}

static void delete_volume(struct retention *retention, const struct retention_view *view, struct throttle_lane *lane,
                          struct work *work)
{
    const struct volume_parts *parts = retention->parts;
    assert(view->volume && view->pool);
    kube_event(parts->runtime->events, &view->pool->object, EVENT_NORMAL, "VolumeExpired",
               "Deleting PersistentVolumeClaim %s: its key has been closed since %s", view->volume->object.name,
               time_format_seconds(view->volume->closed_at).text);
    struct write write = {WRITE_DELETE, volume_catalog_cache(parts->catalog), view->volume};
    volume_writer_start(parts->writer,
                        (struct volume_write){write, REASON_VOLUME_UPDATE_REFUSED, lane, on_deleted, retention}, work);
}

static void on_fresh(void *context, const char *failure)
{
    struct confirmation *confirmation = context;
    struct retention *retention = confirmation->retention;
    const struct runtime *runtime = retention->parts->runtime;
    if (!failure && !confirmation->pools_are_fresh) {
        confirmation->pools_are_fresh = true;
        confirmation->wait = freshness_wait_now(runtime->caches.resources, FRESHNESS_DEADLINE, on_fresh, confirmation);
        return;
    }
    struct retention_view view = observe(retention, work_key(confirmation->work));
    view.confirmed = !failure;
    if (retention_decide(&view, clock_wall(runtime->process)).action == RETENTION_DELETE) {
        delete_volume(retention, &view, confirmation->lane, confirmation->work);
    } else {
        write_throttle_end(confirmation->lane);
        if (failure)
            work_failed(confirmation->work, failure);
        else
            work_again(confirmation->work);
    }
    list_remove(&confirmation->node);
    free(confirmation);
}

static void confirm(struct retention *retention, struct throttle_lane *lane, struct work *work)
{
    struct confirmation *confirmation = memory_new(struct confirmation);
    *confirmation = (struct confirmation){.retention = retention, .work = work, .lane = lane};
    list_append(&retention->confirmations, &confirmation->node);
    confirmation->wait =
        freshness_wait_now(retention->parts->runtime->caches.pools, FRESHNESS_DEADLINE, on_fresh, confirmation);
}

static void stamp(const struct volume_parts *parts, const struct volume *volume, struct throttle_lane *lane,
                  struct work *work)
{
    struct write write = {WRITE_PATCH, volume_catalog_cache(parts->catalog), volume,
                          volume_stamp_json(volume, clock_wall(parts->runtime->process)), .background = true};
    volume_writer_start(parts->writer, (struct volume_write){write, REASON_VOLUME_UPDATE_REFUSED, lane}, work);
}

static void reconcile(void *context, const char *key, struct work *work)
{
    struct retention *retention = context;
    instant now = clock_wall(retention->parts->runtime->process);
    struct retention_view view = observe(retention, key);
    struct retention_step step = retention_decide(&view, now);
    work_after(work, "expiry", step.wake_at - now);
    bool waits = step.action == RETENTION_WAIT || !view.volume;
    struct throttle_lane *lane = waits ? NULL : write_throttle_begin(retention->throttle, view.volume->pool_key, key);
    if (!lane)
        work_done(work);
    else if (step.action == RETENTION_STAMP)
        stamp(retention->parts, view.volume, lane, work);
    else
        confirm(retention, lane, work);
}

static void forget_reimport(struct retention *retention, struct reimport *reimport)
{
    map_remove(&retention->reimports, &reimport->node);
    free(reimport);
}

void retention_observe(struct retention *retention, const struct volume *before, const struct volume *after)
{
    const char *key = (after ? after : before)->object.key;
    struct reimport *reimport = map_get(&retention->reimports, key, struct reimport, node);
    bool was_keyed = before && before->key_id;
    if (reimport && was_keyed && after && after->closed_at == before->closed_at)
        return;
    if (reimport)
        forget_reimport(retention, reimport);
    if (was_keyed || !after || after->closed_at <= 0)
        return;
    reimport = memory_zeroed(sizeof *reimport + strlen(key) + 1);
    char *cursor = reimport->volume_key;
    map_insert(&retention->reimports, &reimport->node, text_place(&cursor, key));
}

void retention_enqueue(struct retention *retention, const char *volume_key)
{
    reconciler_enqueue(retention->reconciler, volume_key);
}

void retention_review(struct retention *retention, const char *pool_key)
{
    informer_for_each(volume, volume_catalog_cache(retention->parts->catalog), struct volume) {
        if (volume->key_id && (!pool_key || text_equal(volume->pool_key, pool_key)))
            retention_enqueue(retention, volume->object.key);
    }
}

struct retention *retention_start(const struct volume_parts *parts)
{
    struct retention *retention = memory_new(struct retention);
    retention->parts = parts;
    map_init(&retention->reimports, &parts->runtime->process->hash_seed);
    retention->reconciler = reconciler_new(parts->runtime, "retention", reconcile, retention);
    retention->throttle = write_throttle_new(parts->runtime->process, retention->reconciler);
    return retention;
}

void retention_free(struct retention *retention)
{
    list_for_each(confirmation, &retention->confirmations, struct confirmation, node) {
        freshness_cancel(confirmation->wait);
        free(confirmation);
    }
    map_for_each(reimport, &retention->reimports, struct reimport, node)
        forget_reimport(retention, reimport);
    write_throttle_free(retention->throttle);
    reconciler_free(retention->reconciler);
    free(retention);
}
