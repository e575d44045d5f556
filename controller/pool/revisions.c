/* Creates, renumbers and prunes a Pool's ControllerRevisions, one write at a time. */
#include "controller/pool/revisions.h"

#include "api/names.h"
#include "base/text.h"
#include "controller/pool/dependent.h"

struct revisions {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct reconciler *reconciler, *pools;
    struct optional_cache *cache;
    struct informer_index *by_pool;
    struct informer_subscription pool_events;
    struct dependent_writer *writer;
};

/* One Pool's revisions. */
struct revision_census {
    const struct pool_state *state;
    int count;
    int64_t last_number;           /* of those that are not current */
    const struct revision *oldest; /* that may go */
};

static void count_revision(void *context, const void *object)
{
    struct revision_census *history = context;
    const struct revision *revision = object;
    history->count += !revision->object.deleting;
    if (text_equal(revision->hash, pool_state_pool(history->state)->revision))
        return;
    history->last_number = MAX(history->last_number, MIN(revision->number, INT32_MAX));
    bool needed = text_equal(revision->hash, pool_state_ready_revision(history->state));
    if (!needed && !revision->object.deleting && (!history->oldest || revision->number < history->oldest->number))
        history->oldest = revision;
}

static void reconcile(void *context, const char *key, struct work *work)
{
    struct revisions *revisions = context;
    struct revision_census history = {fleet_pool(revisions->fleet, key)};
    if (!history.state || optional_cache_access(revisions->cache) != CACHE_READY) {
        work_done(work);
        return;
    }
    const struct pool *pool = pool_state_pool(history.state);
    struct informer *cache = optional_cache_informer(revisions->cache);
    const struct revision *current = informer_get(cache, revision_key(pool, pool->revision).text);
    informer_index_each(revisions->by_pool, key, count_revision, &history);
    struct write write = {.cache = cache, .background = true};
    if (!current) {
        write.kind = WRITE_CREATE;
        write.body = revision_json(pool, history.last_number + 1, true);
    } else if (!text_equal(current->owner_uid, pool->object.uid) && !current->object.deleting) {
        /* It is made again and not adopted. A restored one may refuse a patch, and the garbage collector may be about
         * to delete it. */
        write.kind = WRITE_DELETE;
        write.object = current;
    } else if (current->number <= history.last_number || current->port != pool->port ||
               current->http2 != pool->gateway.http2) {
        write.kind = WRITE_PATCH;
        write.object = current;
        write.body = revision_json(pool, MAX(current->number, history.last_number + 1), false);
    } else if (history.count > pool->rollout.history_limit && history.oldest) {
        write.kind = WRITE_DELETE;
        write.object = history.oldest;
    } else {
        work_done(work);
        return;
    }
    dependent_write(revisions->writer, write, work);
}

static void on_pool(void *context, const void *before, const void *after)
{
    const struct pool *old = before;
    const struct pool *pool = after;
    if (pool &&
        (object_spec_changed(before, after) || !text_equal(old->status.ready_revision, pool->status.ready_revision)))
        reconciler_enqueue(((struct revisions *)context)->reconciler, pool->object.key);
}

static void enqueue(const struct revisions *revisions, const char *pool_key)
{
    reconciler_enqueue(revisions->reconciler, pool_key);
    reconciler_enqueue(revisions->pools, pool_key);
}

static void on_revision(void *context, const void *before, const void *after)
{
    enqueue(context, revision_pool_key(after ? after : before));
}

static void on_access_changed(void *context)
{
    struct revisions *revisions = context;
    informer_for_each(pool, revisions->runtime->caches.pools, struct object)
        enqueue(revisions, pool->key);
}

struct revisions *revisions_start(const struct runtime *runtime, struct fleet *fleet, struct reconciler *pools)
{
    struct revisions *revisions = memory_new(struct revisions);
    *revisions = (struct revisions){
        .runtime = runtime,
        .fleet = fleet,
        .pools = pools,
        .reconciler = reconciler_new(runtime, "controllerrevision", reconcile, revisions),
        .cache = optional_cache_start(
            runtime,
            (struct optional_cache_options){
                {&revision_type, runtime->namespace, LABEL_POOL}, revisions, on_revision, on_access_changed}),
        .writer = dependent_writer_new(runtime, "RevisionRefused"),
    };
    revisions->by_pool = informer_index(optional_cache_informer(revisions->cache), revision_pool_key);
    informer_subscribe(runtime->caches.pools, &revisions->pool_events, on_pool, revisions);
    return revisions;
}

void revisions_free(struct revisions *revisions)
{
    informer_unsubscribe(&revisions->pool_events);
    optional_cache_free(revisions->cache);
    dependent_writer_free(revisions->writer);
    reconciler_free(revisions->reconciler);
    free(revisions);
}

const struct revision *revisions_find(const struct revisions *revisions, const struct pool *pool, const char *hash)
{
    const struct revision *revision =
        informer_get(optional_cache_informer(revisions->cache), revision_key(pool, hash).text);
    return revision && !revision->object.error && text_equal(revision->hash, hash) ? revision : NULL;
}
