#include "gateway/router.h"

#include "base/log.h"
#include "base/text.h"
#include "gateway/reporter.h"
#include "gateway/tenant.h"

#define WARNING_INTERVAL (10 * SECOND)

static struct site *known_site(const struct router *router, const char *pool_key)
{
    return pool_key ? map_get(&router->sites, pool_key, struct site, node) : NULL;
}

static bool is_served(const struct pool *pool)
{
    return pool && !pool->object.deleting && (pool->object.error || pool->gateway.present);
}

static void on_pool(void *context, const void *before, const void *after)
{
    const struct pool *pool = after;
    struct site *site = known_site(context, ((const struct object *)(after ? after : before))->key);
    if (!site)
        return;
    if (!is_served(pool) || (!pool->object.error && pool->keys.present != site->pool->keys.present))
        site_free(site);
    else
        site_update(site, pool);
}

static bool is_draining(const struct pod *pod)
{
    return pod && pod->ledger.state == INSTANCE_DRAINING;
}

/* The controller waits for every gateway, also for one that has never served the pool. */
static void acknowledge_leaving(struct router *router, const struct pod *before, const struct pod *pod)
{
    bool began_drain = is_draining(pod) && !is_draining(before);
    if (pod->ledger.claim_count) {
        bool began_to_end = pod->object.deleting && !(before && before->object.deleting);
        /* A new leader knows only the pod's latest version, and waits for that. */
        reporter_note(router->reporter, began_drain || began_to_end ? REPORT_AT_ONCE : REPORT_SOON);
    } else if (began_drain && pod->pool_key) {
        const struct pool *pool = informer_get(router->options.pools, pod->pool_key);
        if (!pool || pool->object.error || pool->gateway.present)
            reporter_note(router->reporter, REPORT_AT_ONCE);
    }
}

static void on_pod(void *context, const void *before, const void *after)
{
    struct router *router = context;
    const struct pod *pod = after;
    struct backend *backend =
        map_get(&router->backends, ((const struct object *)(after ? after : before))->uid, struct backend, node);
    if (backend && pod && pod_is_instance_of(pod, backend->site->pool)) {
        backend_update(backend, pod);
    } else {
        backend_free(backend);
        struct site *site = pod ? known_site(router, pod->pool_key) : NULL;
        if (site)
            site_add_pod(site, pod);
    }
    if (pod && pod_is_leaving(pod))
        acknowledge_leaving(router, before, pod);
}

static void on_resource(void *context, const void *before, const void *after)
{
    struct router *router = context;
    struct tenant *tenant =
        map_get(&router->tenants, ((const struct object *)(after ? after : before))->key, struct tenant, by_resource);
    if (tenant)
        tenant_observe(tenant, before, after);
}

static const char *pool_key_if_pending(const void *object)
{
    const struct resource *resource = object;
    bool unbound = resource->status.phase == RESOURCE_PENDING || resource->status.phase == RESOURCE_RELEASED;
    return unbound && !tenant_is_unwanted(resource) ? resource->pool_key : NULL;
}

static void on_idle_dropped(struct list *shelf)
{
    backend_note_drop(container_of(shelf, struct backend, shelf));
}

void router_init(struct router *router, const struct gateway_options *options, size_t connection_limit)
{
    *router = (struct router){
        .options = *options,
        .process = kube_client_process(options->client),
        .loop = options->loop,
        .pods_by_pool = informer_index(options->pods, pod_pool_key),
        .pending_by_pool = informer_index(options->resources, pool_key_if_pending),
        .connection_limit = connection_limit,
    };
    const struct hash_seed *seed = &router->process->hash_seed;
    map_init(&router->sites, seed);
    map_init(&router->backends, seed);
    map_init(&router->tenants, seed);
    map_init(&router->tokens.tokens, seed);
    upstreams_init(&router->upstreams, router->loop, connection_limit, on_idle_dropped);
    informer_subscribe(options->pools, &router->pool_changes, on_pool, router);
    informer_subscribe(options->pods, &router->pod_changes, on_pod, router);
    informer_subscribe(options->resources, &router->resource_changes, on_resource, router);
    router->reporter = reporter_new(router);
}

void router_destroy(struct router *router)
{
    informer_unsubscribe(&router->pool_changes);
    informer_unsubscribe(&router->pod_changes);
    informer_unsubscribe(&router->resource_changes);
    map_for_each(site, &router->sites, struct site, node)
        site_free(site);
    reporter_free(router->reporter);
    timer_stop(&router->upstreams.expiry);
    token_cache_clear(&router->tokens);
}

struct site *router_site(struct router *router, const char *pool_key, const char **invalid)
{
    struct site *site = known_site(router, pool_key);
    if (site) {
        *invalid = site->invalid;
        return site;
    }
    const struct pool *pool = informer_get(router->options.pools, pool_key);
    *invalid = is_served(pool) ? pool->object.error : NULL;
    if (!is_served(pool) || *invalid)
        return NULL;
    site = site_new(router, pool);
    *invalid = site->invalid;
    return site;
}

void router_flush(struct router *router)
{
    router->flushing = true;
    map_for_each(tenant, &router->tenants, struct tenant, by_resource)
        tenant_review(tenant);
}

bool router_flushed(const struct router *router)
{
    return !router->tenants.count;
}

void router_warn(struct router *router, const char *message, const char *error)
{
    instant now = clock_cached(router->process);
    if (router->warned_at && now - router->warned_at < WARNING_INTERVAL)
        return;
    router->warned_at = now;
    log_warn(router->process, message, "error", error);
}
