#include "gateway/routing/router.h"

#include "api/report.h"
#include "base/text.h"
#include "gateway/routing/context.h"
#include "gateway/routing/key_decide.h"
#include "informer/freshness.h"

struct router {
    struct routing_context context;
    const char *namespace;
    struct map pools; /* by namespace/name */
    struct pool_metrics *unrouted;
    struct log_throttle warnings;
    struct informer_subscription pool_changes, pod_changes, resource_changes;
};

struct served_pool {
    struct map_node node;
    struct pool_route *route;
    char *invalid; /* why its latest version does not decode, or NULL */
    char key[];
};

struct pool_lookup {
    struct router *router;
    struct freshness_wait *wait;
    void (*done)(void *context, bool fresh);
    void *context;
};

static struct served_pool *find_served(const struct router *router, const char *pool_key)
{
    return pool_key ? map_get(&router->pools, pool_key, struct served_pool, node) : NULL;
}

/* The pool whose key is the part of `text` before `separator`. */
static struct served_pool *find_served_before(const struct router *router, const char *text, char separator)
{
    struct slice rest = slice_of(text);
    AUTO_FREE char *pool_key = text_from_slice(slice_take(&rest, separator));
    return find_served(router, pool_key);
}

static void stop_serving(struct router *router, struct served_pool *served)
{
    map_remove(&router->pools, &served->node);
    pool_route_free(served->route);
    free(served->invalid);
    free(served);
}

static bool has_gateway(const struct pool *pool)
{
    return pool && !pool->object.deleting && (pool->object.error || pool_uses_gateways(pool));
}

static void on_pool(void *context, const void *before, const void *after)
{
    const struct pool *pool = after;
    struct served_pool *served = find_served(context, ((const struct object *)(after ? after : before))->key);
    if (!served)
        return;
    if (!has_gateway(pool) ||
        (!pool->object.error && pool->keys.present != pool_route_pool(served->route)->keys.present)) {
        stop_serving(context, served);
        return;
    }
    text_replace(&served->invalid, pool->object.error);
    if (!pool->object.error)
        pool_route_update(served->route, pool);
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
        reporter_note(router->context.reporter, began_drain || began_to_end ? REPORT_AT_ONCE : REPORT_SOON);
    } else if (began_drain && pod->pool_key) {
        const struct pool *pool = informer_get(router->context.pools, pod->pool_key);
        if (!pool || pool->object.error || pool_uses_gateways(pool))
            reporter_note(router->context.reporter, REPORT_AT_ONCE);
    }
}

static void on_pod(void *context, const void *before_object, const void *after_object)
{
    struct router *router = context;
    const struct pod *before = before_object;
    const struct pod *after = after_object;
    struct served_pool *was_in = before ? find_served(router, before->pool_key) : NULL;
    struct served_pool *is_in = after ? find_served(router, after->pool_key) : NULL;
    if (was_in && was_in != is_in)
        pool_route_observe_pod(was_in->route, before->object.uid, NULL);
    if (is_in)
        pool_route_observe_pod(is_in->route, after->object.uid, after);
    if (after && pod_is_leaving(after))
        acknowledge_leaving(router, before, after);
}

static void on_resource(void *context, const void *before, const void *after)
{
    /* Its name begins with its pool's, also when its spec does not decode. */
    struct served_pool *served =
        find_served_before(context, ((const struct object *)(after ? after : before))->key, '.');
    if (served)
        pool_route_observe_resource(served->route, before, after);
}

static const char *pool_key_if_pending(const void *object)
{
    const struct resource *resource = object;
    bool unbound = resource->status.phase == RESOURCE_PENDING || resource->status.phase == RESOURCE_RELEASED;
    return unbound && !key_is_unwanted(resource) ? resource->pool_key : NULL;
}

static char **end_list(struct buffer *list)
{
    buffer_append(list, &(char *){NULL}, sizeof(char *));
    return (char **)list->data;
}

static cJSON *describe(void *context, bool delivered)
{
    struct router *router = context;
    struct report_lists lists = {0};
    map_for_each(served, &router->pools, struct served_pool, node)
        pool_route_report(served->route, delivered, &lists);
    AUTO_FREE char *namespace = text_copy(router->namespace);
    AUTO_FREE char *pod_version = text_copy(informer_version(router->context.pods));
    AUTO_FREE char **draining = end_list(&lists.draining);
    AUTO_FREE char **failing = end_list(&lists.failing);
    AUTO_FREE struct report_pool *pools = (struct report_pool *)lists.pools.data;
    AUTO_FREE struct report_binding *bindings = (struct report_binding *)lists.bindings.data;
    const struct report_spec spec = {
        .namespace = namespace,
        .pod_version = pod_version,
        .heartbeat = clock_wall(router->context.process),
        .draining = draining,
        .pools = pools,
        .pool_count = lists.pools.length / sizeof *pools,
        .bindings = bindings,
        .binding_count = lists.bindings.length / sizeof *bindings,
        .lists_bindings = true,
        .batches = router->context.batcher != NULL,
        .failing = failing,
    };
    cJSON *json = report_spec_json(&spec);
    for (size_t i = 0; i < spec.pool_count; i++)
        free(pools[i].instances);
    return json;
}

struct router *router_new(const struct router_options *options)
{
    struct router *router = memory_new(struct router);
    struct process *process = kube_client_process(options->client);
    router->context = (struct routing_context){
        .process = process,
        .client = options->client,
        .pools = options->pools,
        .pods = options->pods,
        .resources = options->resources,
        .pods_by_pool = informer_index(options->pods, pod_pool_key),
        .pending_keys_by_pool = informer_index(options->resources, pool_key_if_pending),
        .link = options->link,
        .reporter =
            reporter_new(&(struct reporter_options){options->client, options->system_namespace, options->host_name,
                                                    options->pod_name, options->pod_uid, describe, router}),
        .batcher = options->batch_activity ? batcher_new(options->client, options->system_namespace) : NULL,
        .warnings = &router->warnings,
        .max_requests = options->max_requests,
    };
    router->namespace = options->namespace;
    router->unrouted = pool_metrics_new(process, NULL);
    map_init(&router->pools, &process->hash_seed);
    informer_subscribe(options->pools, &router->pool_changes, on_pool, router);
    informer_subscribe(options->pods, &router->pod_changes, on_pod, router);
    informer_subscribe(options->resources, &router->resource_changes, on_resource, router);
    return router;
}

void router_free(struct router *router)
{
    informer_unsubscribe(&router->pool_changes);
    informer_unsubscribe(&router->pod_changes);
    informer_unsubscribe(&router->resource_changes);
    map_for_each(served, &router->pools, struct served_pool, node)
        stop_serving(router, served);
    batcher_free(router->context.batcher);
    reporter_free(router->context.reporter);
    pool_metrics_free(router->unrouted);
    free(router);
}

void router_register(struct router *router)
{
    const struct routing_context *context = &router->context;
    if (informer_synced(context->pools) && informer_synced(context->pods) && informer_synced(context->resources))
        reporter_start(context->reporter);
}

bool router_is_registered(const struct router *router)
{
    return reporter_registered(router->context.reporter);
}

void router_flush(struct router *router)
{
    map_for_each(served, &router->pools, struct served_pool, node)
        pool_route_flush(served->route);
    batcher_hurry(router->context.batcher);
}

void router_withdraw(struct router *router)
{
    router_flush(router);
    reporter_withdraw(router->context.reporter);
}

size_t router_key_count(const struct router *router)
{
    size_t count = 0;
    map_for_each(served, &router->pools, struct served_pool, node)
        count += pool_route_key_count(served->route);
    return count;
}

struct pool_route *router_find_pool(struct router *router, const char *pool_key, const char **invalid)
{
    struct served_pool *served = find_served(router, pool_key);
    if (served) {
        *invalid = served->invalid;
        return served->route;
    }
    const struct pool *pool = informer_get(router->context.pools, pool_key);
    *invalid = has_gateway(pool) ? pool->object.error : NULL;
    if (!has_gateway(pool) || *invalid)
        return NULL;
    size_t size = strlen(pool_key) + 1;
    served = memory_zeroed(sizeof *served + size);
    served->route = pool_route_new(&router->context, pool);
    map_insert(&router->pools, &served->node, memcpy(served->key, pool_key, size));
    return served->route;
}

void router_count_unrouted(struct router *router, const struct request_outcome *outcome)
{
    pool_metrics_count(router->unrouted, outcome);
}

void router_note_idle_drop(struct router *router, const char *endpoint_id)
{
    struct served_pool *served = find_served_before(router, endpoint_id, ' ');
    if (served)
        pool_route_note_idle_drop(served->route, endpoint_id + strlen(served->key) + 1);
}

static void on_pools_fresh(void *context, const char *failure)
{
    AUTO_FREE struct pool_lookup *lookup = context;
    if (failure)
        routing_warn(&lookup->router->context, "cannot confirm that a pool does not exist", failure);
    lookup->done(lookup->context, !failure);
}

struct pool_lookup *router_look_up_pools(struct router *router, void (*done)(void *context, bool fresh), void *context)
{
    struct pool_lookup *lookup = memory_new(struct pool_lookup);
    *lookup = (struct pool_lookup){
        router, freshness_wait_now(router->context.pools, FRESHNESS_DEADLINE, on_pools_fresh, lookup), done, context};
    return lookup;
}

void pool_lookup_cancel(struct pool_lookup *lookup)
{
    freshness_cancel(lookup->wait);
    free(lookup);
}
