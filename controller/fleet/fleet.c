/* Puts the fleet's parts together, and feeds them the Pools, Pods and cordons that the caches show. */
#include "controller/fleet/fleet.h"

#include "api/names.h"
#include "base/text.h"
#include "controller/fleet/instance_reconciler.h"
#include "controller/runtime/sandbox_setup.h"

struct fleet {
    struct fleet_parts parts;
    struct cordons *cordons;
    struct gateway_reports *reports;
    struct instance_reconciler *reconciler;
    struct informer_subscription pool_events, pod_events;
};

static void update_pool(struct fleet *fleet, struct pool_state *state, const struct pool *pool)
{
    if (pool->object.error || !pool_state_update(state, pool))
        return;
    if (pool->disruption.present)
        cordons_watch(fleet->cordons);
    instance_table_refresh_pool(fleet->parts.instances, state);
}

static void delete_pool(struct fleet *fleet, struct pool_state *state)
{
    pool_state_mark_deleted(state);
    instance_table_refresh_pool(fleet->parts.instances, state);
    pool_state_collect(state);
}

static void on_pool(void *context, const void *before, const void *after)
{
    struct fleet *fleet = context;
    const struct pool *pool = after ? after : before;
    struct pool_state *state = pool_table_named(fleet->parts.pools, pool->object.key);
    if (after && !pool->object.deleting) {
        if (!state) {
            state = pool_table_add(fleet->parts.pools, pool);
            gateway_reports_add_pool(fleet->reports, state);
        }
        update_pool(fleet, state, pool);
    } else if (state) {
        delete_pool(fleet, state);
    }
    notifier_flush(fleet->parts.notifier);
}

static struct instance *observe_pod(struct fleet *fleet, const struct pod *pod)
{
    struct instance *instance = instance_table_observe(fleet->parts.instances, pod);
    binding_table_observe(fleet->parts.bindings, instance);
    instance_refresh(instance);
    return instance;
}

static void on_pod(void *context, const void *before, const void *after)
{
    struct fleet *fleet = context;
    struct instance *removed = after ? NULL : fleet_instance(fleet, ((const struct object *)before)->uid);
    if (after)
        observe_pod(fleet, after);
    else if (removed)
        instance_note_missing(removed);
    notifier_flush(fleet->parts.notifier);
}

static void on_cordon(void *context, const char *node)
{
    struct fleet *fleet = context;
    instance_table_refresh_node(fleet->parts.instances, node);
    if (!node)
        pool_table_mark_dirty(fleet->parts.pools);
    notifier_flush(fleet->parts.notifier);
}

void fleet_review_sandbox_pools(struct fleet *fleet)
{
    const struct sandbox_secret *secret = runtime_sandbox_secret(fleet->parts.runtime);
    if (secret)
        instance_table_set_secret_id(fleet->parts.instances, secret->id);
    informer_for_each(pool, fleet->parts.runtime->caches.pools, struct pool) {
        struct pool_state *state = fleet_pool(fleet, pool->object.key);
        if (state && pool_state_pool(state)->sandbox.present)
            instance_table_refresh_pool(fleet->parts.instances, state);
    }
    pool_table_mark_dirty(fleet->parts.pools);
    notifier_flush(fleet->parts.notifier);
}

/* Stands in for a Pod that a resource names and the cache does not have, until a GET says what became of it. */
static struct instance *expect_instance(struct fleet *fleet, const struct resource *resource)
{
    AUTO_JSON cJSON *json = object_new_json(&pod_type, resource->object.namespace, resource->status.instance);
    cJSON *metadata = json_member(json, "metadata");
    json_set_string(metadata, "uid", resource->status.instance_uid);
    json_set_string(json_member(metadata, "labels"), LABEL_POOL, strchr(resource->pool_key, '/') + 1);
    const struct pod *pod = (struct pod *)object_decode(&pod_type, json);
    struct instance *instance = observe_pod(fleet, pod);
    instance_note_missing(instance);
    object_release(pod);
    return instance;
}

static void restore_binding(struct fleet *fleet, const struct resource *resource)
{
    const struct resource_status *status = &resource->status;
    binding_table_note_epoch(fleet->parts.bindings, fleet_pool(fleet, resource->pool_key), status->epoch);
    if (!status->instance || !status->instance_uid || resource->object.error)
        return;
    struct instance *instance = fleet_instance(fleet, status->instance_uid);
    binding_table_restore(fleet->parts.bindings, instance ? instance : expect_instance(fleet, resource), resource);
}

/* If a claim's resource has gone, nothing says whether its `construct` had ended. */
static void restore_orphans(struct fleet *fleet)
{
    for (struct binding *first = NULL; (first = fleet_next_binding(fleet, first));) {
        const struct object *resource =
            informer_get(fleet->parts.runtime->caches.resources, binding_resource_key(first));
        for (struct binding *binding = first; binding; binding = binding_twin(binding)) {
            if (!resource || !text_equal(resource->uid, binding_status(binding).claim.resource_uid))
                binding_restore_construct(binding);
        }
    }
}

static void restore(struct fleet *fleet)
{
    const struct caches *caches = &fleet->parts.runtime->caches;
    /* A Pool that is being deleted is taken in too, so that its keys get their `close`. */
    informer_for_each(pool, caches->pools, struct pool)
        update_pool(fleet, pool_table_add(fleet->parts.pools, pool), pool);
    informer_for_each(pod, caches->pods, struct pod)
        observe_pod(fleet, pod);
    informer_for_each(resource, caches->resources, struct resource)
        restore_binding(fleet, resource);
    restore_orphans(fleet);
}

struct fleet *fleet_start(const struct runtime *runtime, int64_t last_epoch)
{
    struct fleet *fleet = memory_new(struct fleet);
    struct fleet_parts *parts = &fleet->parts;
    fleet->cordons = cordons_new(runtime, on_cordon, fleet);
    parts->runtime = runtime;
    parts->notifier = notifier_new(runtime->process);
    parts->pools = pool_table_new(runtime->process, parts->notifier);
    parts->instances = instance_table_new(runtime->process, parts->notifier, parts->pools, fleet->cordons);
    parts->bindings = binding_table_new(runtime->process, parts->notifier, last_epoch);
    parts->outliers = outliers_new(runtime, parts->notifier);
    restore(fleet);
    fleet->reports = gateway_reports_start(*parts);
    fleet->reconciler = instance_reconciler_start(*parts, fleet->reports);
    informer_for_each(pool, runtime->caches.pools, struct pool) {
        if (pool->object.deleting)
            delete_pool(fleet, pool_table_named(parts->pools, pool->object.key));
    }
    notifier_flush(parts->notifier);
    informer_subscribe(runtime->caches.pools, &fleet->pool_events, on_pool, fleet);
    informer_subscribe(runtime->caches.pods, &fleet->pod_events, on_pod, fleet);
    return fleet;
}

void fleet_stop(struct fleet *fleet)
{
    informer_unsubscribe(&fleet->pool_events);
    informer_unsubscribe(&fleet->pod_events);
    instance_reconciler_stop(fleet->reconciler);
    gateway_reports_stop(fleet->reports);
    outliers_free(fleet->parts.outliers);
    binding_table_free(fleet->parts.bindings);
    instance_table_free(fleet->parts.instances);
    pool_table_free(fleet->parts.pools);
    notifier_free(fleet->parts.notifier);
    cordons_free(fleet->cordons);
    free(fleet);
}

int64_t fleet_last_epoch(const struct fleet *fleet)
{
    return binding_table_last_epoch(fleet->parts.bindings);
}

void fleet_listen(struct fleet *fleet, struct fleet_listener *listener)
{
    notifier_listen(fleet->parts.notifier, listener);
}

struct pool_state *fleet_pool(const struct fleet *fleet, const char *pool_key)
{
    struct pool_state *state = pool_table_named(fleet->parts.pools, pool_key);
    return pool_state_pool(state) ? state : NULL;
}

struct instance *fleet_instance(const struct fleet *fleet, const char *uid)
{
    return uid ? instance_table_get(fleet->parts.instances, uid) : NULL;
}

struct binding *fleet_binding(const struct fleet *fleet, const char *resource_key)
{
    return binding_table_get(fleet->parts.bindings, resource_key);
}

struct binding *fleet_next_binding(const struct fleet *fleet, const struct binding *binding)
{
    return binding_table_next(fleet->parts.bindings, binding);
}

enum cache_access fleet_node_access(const struct fleet *fleet)
{
    return cordons_access(fleet->cordons);
}

bool fleet_binding_in_use(const struct fleet *fleet, const struct binding *binding)
{
    return gateway_reports_use(fleet->reports, binding);
}

void fleet_claim(struct fleet *fleet, struct instance *instance, const struct resource *resource)
{
    binding_table_claim(fleet->parts.bindings, instance, resource);
}

void fleet_note_success(struct fleet *fleet, struct instance *instance, const char *failed_on)
{
    outliers_note_success(fleet->parts.outliers, instance, fleet_instance(fleet, failed_on));
}

void fleet_note_failure(struct fleet *fleet, struct instance *instance, bool first_try)
{
    outliers_note_failure(fleet->parts.outliers, instance, first_try);
}
