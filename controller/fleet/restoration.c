/* Goes through the Pods, then the resources, and then the bindings that those two gave. */
#include "controller/fleet/restoration.h"

#include "api/names.h"
#include "base/text.h"

/* A claim, a resource and a binding cost one each, which is about a microsecond. */
#define STEP_BUDGET 2048
#define POD_COST 4

struct restoration {
    struct fleet_parts fleet;
    const struct pod **pods; /* those that are left, retained */
    size_t pod_count, pods_done;
    struct map_scan resources, bindings;
    int spent;
};

static void restore_pod(struct restoration *restoration)
{
    const struct pod *pod = restoration->pods[restoration->pods_done++];
    restoration->spent += POD_COST + pod->ledger.claim_count;
    fleet_parts_observe_pod(&restoration->fleet, pod);
    object_release(pod);
}

/* Stands in for a Pod that a resource names and the cache does not have, until a GET says what became of it. */
static struct instance *expect_instance(const struct fleet_parts *fleet, const struct resource *resource)
{
    AUTO_JSON cJSON *json = object_new_json(&pod_type, resource->object.namespace, resource->status.instance);
    cJSON *metadata = json_member(json, "metadata");
    json_set_string(metadata, "uid", resource->status.instance_uid);
    json_set_string(json_member(metadata, "labels"), LABEL_POOL, object_key_name(resource->pool_key));
    const struct pod *pod = (struct pod *)object_decode(&pod_type, json);
    struct instance *instance = fleet_parts_observe_pod(fleet, pod);
    instance_note_missing(instance);
    object_release(pod);
    return instance;
}

static void restore_binding(void *context, const char *key)
{
    struct restoration *restoration = context;
    const struct fleet_parts *fleet = &restoration->fleet;
    const struct resource *resource = informer_get(fleet->runtime->caches.resources, key);
    const struct resource_status *status = &resource->status;
    struct pool_state *state = pool_table_named(fleet->pools, resource->pool_key);
    restoration->spent++;
    binding_table_note_epoch(fleet->bindings, pool_state_pool(state) ? state : NULL, status->epoch);
    if (!status->instance || !status->instance_uid || resource->object.error)
        return;
    struct instance *instance = instance_table_get(fleet->instances, status->instance_uid);
    binding_table_restore(fleet->bindings, instance ? instance : expect_instance(fleet, resource), resource);
}

/*
 * If a claim's resource has gone, nothing says whether its `construct` had ended. This comes last, so that it also
 * finds a resource that went before its turn.
 */
static void restore_orphans(void *context, const char *key)
{
    struct restoration *restoration = context;
    const struct fleet_parts *fleet = &restoration->fleet;
    const struct object *resource = informer_get(fleet->runtime->caches.resources, key);
    for (struct binding *binding = binding_table_get(fleet->bindings, key); binding; binding = binding_twin(binding)) {
        restoration->spent++;
        if (!resource || !text_equal(resource->uid, binding_status(binding).claim.resource_uid))
            binding_restore_construct(binding);
    }
}

struct restoration *restoration_start(struct fleet_parts fleet)
{
    const struct informer *pods = fleet.runtime->caches.pods;
    struct restoration *restoration = memory_new(struct restoration);
    *restoration = (struct restoration){
        .fleet = fleet,
        .pods = memory_new_array(const struct pod *, informer_count(pods)),
        .resources = {restore_binding, restoration},
        .bindings = {restore_orphans, restoration},
    };
    informer_for_each(pod, pods, struct pod)
        restoration->pods[restoration->pod_count++] = object_retain(pod);
    return restoration;
}

bool restoration_step(struct restoration *restoration)
{
    const struct fleet_parts *fleet = &restoration->fleet;
    for (restoration->spent = 0; restoration->spent < STEP_BUDGET;) {
        if (restoration->pods_done < restoration->pod_count)
            restore_pod(restoration);
        else if (!informer_scan(fleet->runtime->caches.resources, &restoration->resources) &&
                 !binding_table_scan(fleet->bindings, &restoration->bindings))
            return true;
    }
    return false;
}

void restoration_free(struct restoration *restoration)
{
    if (!restoration)
        return;
    while (restoration->pods_done < restoration->pod_count)
        object_release(restoration->pods[restoration->pods_done++]);
    free(restoration->pods);
    free(restoration);
}
