/* Follows whether an informer has synced or is refused. */
#include "controller/runtime/optional_cache.h"

/* An informer has no event for syncing or for being refused. So this polls: often until the first answer, then rarely.
 */
#define PENDING_CHECK 20
#define LATER_CHECK (2 * SECOND)

struct optional_cache {
    struct optional_cache_options options;
    struct informer *informer;
    struct informer_subscription subscription;
    struct timer check;
    enum cache_access access;
};

static void check_access(struct timer *timer)
{
    struct optional_cache *cache = container_of(timer, struct optional_cache, check);
    enum cache_access before = cache->access;
    cache->access = informer_refusal(cache->informer)  ? CACHE_REFUSED
                    : informer_synced(cache->informer) ? CACHE_READY
                                                       : CACHE_PENDING;
    timer_start(timer, cache->access == CACHE_PENDING ? PENDING_CHECK : LATER_CHECK);
    if (cache->access != before)
        cache->options.access_changed(cache->options.context);
}

struct optional_cache *optional_cache_start(const struct runtime *runtime, struct optional_cache_options options)
{
    struct optional_cache *cache = memory_new(struct optional_cache);
    options.informer.optional = true;
    cache->options = options;
    cache->informer = informer_start(runtime->client, &options.informer);
    informer_subscribe(cache->informer, &cache->subscription, options.object_changed, options.context);
    timer_init(&cache->check, runtime->process, check_access);
    timer_start(&cache->check, PENDING_CHECK);
    return cache;
}

void optional_cache_free(struct optional_cache *cache)
{
    if (!cache)
        return;
    timer_stop(&cache->check);
    informer_unsubscribe(&cache->subscription);
    informer_free(cache->informer);
    free(cache);
}

enum cache_access optional_cache_access(const struct optional_cache *cache)
{
    return cache ? cache->access : CACHE_PENDING;
}

struct informer *optional_cache_informer(const struct optional_cache *cache)
{
    return cache->informer;
}
