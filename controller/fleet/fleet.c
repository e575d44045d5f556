/* Puts the fleet's parts together, and feeds them the Pools, Pods and cordons that the caches show. */
#include "controller/fleet/fleet.h"

#include "controller/fleet/instance_reconciler.h"
#include "controller/fleet/restoration.h"
#include "controller/runtime/sandbox_setup.h"

struct fleet {
    struct fleet_parts parts;
    struct cordons *cordons;
    struct gateway_reports *reports;
    struct instance_reconciler *reconciler;
    struct informer_subscription pool_events, pod_events;
    struct restoration *restoration; /* NULL once the picture is whole */
    struct list postponed;
};

/* A change that came during the restoration, which lasts well under a second. It retains both objects. */
struct postponed_event {
    struct list_node node;
    void (*handle)(void *context, const void *before, const void *after);
    const void *before, *after;
};

/* Tells whether the event must wait, and keeps it if so. */
static bool postpone(struct fleet *fleet, struct postponed_event event)
{
    if (!fleet->restoration)
        return false;
    struct postponed_event *kept = memory_new(struct postponed_event);
    *kept = event;
    object_retain(event.before);
    object_retain(event.after);
    list_append(&fleet->postponed, &kept->node);
    return true;
}

static void postponed_free(struct postponed_event *event)
{
    list_remove(&event->node);
    object_release(event->before);
    object_release(event->after);
    free(event);
}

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
    if (postpone(fleet, (struct postponed_event){.handle = on_pool, before, after}))
        return;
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

static void on_pod(void *context, const void *before, const void *after)
{
    struct fleet *fleet = context;
    if (postpone(fleet, (struct postponed_event){.handle = on_pod, before, after}))
        return;
    struct instance *removed = after ? NULL : fleet_instance(fleet, ((const struct object *)before)->uid);
    if (after)
        fleet_parts_observe_pod(&fleet->parts, after);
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
    notifier_hold(parts->notifier, true);
    fleet->restoration = restoration_start(*parts);
    informer_for_each(pool, runtime->caches.pools, struct pool) {
        update_pool(fleet, pool_table_add(parts->pools, pool), pool);
        /* A Pool that is being deleted is taken in first, so that its keys get their `close`. */
        if (pool->object.deleting)
            on_pool(fleet, pool, pool);
    }
    informer_subscribe(runtime->caches.pools, &fleet->pool_events, on_pool, fleet);
    informer_subscribe(runtime->caches.pods, &fleet->pod_events, on_pod, fleet);
    return fleet;
}

bool fleet_restore(struct fleet *fleet)
{
    if (!restoration_step(fleet->restoration))
        return false;
    restoration_free(fleet->restoration);
    fleet->restoration = NULL;
    fleet->reports = gateway_reports_start(fleet->parts);
    fleet->reconciler = instance_reconciler_start(fleet->parts, fleet->reports);
    notifier_hold(fleet->parts.notifier, false);
    list_for_each(event, &fleet->postponed, struct postponed_event, node) {
        event->handle(fleet, event->before, event->after);
        postponed_free(event);
    }
    notifier_flush(fleet->parts.notifier);
    return true;
}

void fleet_stop(struct fleet *fleet)
{
    informer_unsubscribe(&fleet->pool_events);
    informer_unsubscribe(&fleet->pod_events);
    list_for_each(event, &fleet->postponed, struct postponed_event, node)
        postponed_free(event);
    if (!fleet->restoration) {
        instance_reconciler_stop(fleet->reconciler);
        gateway_reports_stop(fleet->reports);
    }
    restoration_free(fleet->restoration);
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

bool fleet_scan_bindings(const struct fleet *fleet, struct map_scan *scan)
{
    return binding_table_scan(fleet->parts.bindings, scan);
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
