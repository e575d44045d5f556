#include "gateway/auth/secret_cache.h"

#include "informer/informer.h"

struct secret_cache {
    struct kube_client *client;
    const char *namespace;
    struct informer_subscription pool_events;
    struct informer *informer; /* or NULL */
};

static void on_pool(void *context, UNUSED const void *before, const void *after)
{
    struct secret_cache *cache = context;
    const struct pool *pool = after;
    if (!cache->informer && pool && pool->sandbox.present)
        cache->informer =
            informer_start(cache->client, &(struct informer_options){&sandbox_secret_type, cache->namespace,
                                                                     .name = SANDBOX_SECRET_NAME});
}

struct secret_cache *secret_cache_new(struct kube_client *client, struct informer *pools, const char *system_namespace)
{
    struct secret_cache *cache = memory_new(struct secret_cache);
    *cache = (struct secret_cache){client, system_namespace};
    informer_subscribe(pools, &cache->pool_events, on_pool, cache);
    informer_for_each(pool, pools, struct pool)
        on_pool(cache, NULL, pool);
    return cache;
}

void secret_cache_free(struct secret_cache *cache)
{
    informer_unsubscribe(&cache->pool_events);
    informer_free(cache->informer);
    free(cache);
}

const struct sandbox_secret *secret_cache_get(const struct secret_cache *cache, struct error *why)
{
    const struct sandbox_secret *secret =
        cache->informer ? informer_get(cache->informer, object_key(cache->namespace, SANDBOX_SECRET_NAME).text) : NULL;
    if (secret && !secret->object.error)
        return secret;
    error_set(why, "the Secret " SANDBOX_SECRET_NAME " %s",
              secret                                                 ? "is invalid; the Pool's status says why"
              : cache->informer && informer_refusal(cache->informer) ? "is not among what the gateway may read"
                                                                     : "has not been made or read yet");
    return NULL;
}
