#include "api/names.h"
#include "base/text.h"
#include "controller/instance/internal.h"

struct binding *fleet_binding(const struct fleet *fleet, const char *resource_key)
{
    return map_get(&fleet->bindings, resource_key, struct binding, node);
}

static void note_epoch(struct term *term, int64_t epoch)
{
    /* Far beyond any clock: a forged value must not push later epochs into overflow. */
    if (epoch < (int64_t)1 << 53)
        term->last_epoch = MAX(term->last_epoch, epoch);
}

static int64_t next_epoch(struct term *term, int64_t floor)
{
    note_epoch(term, floor);
    instant now = clock_wall();
    return term->last_epoch = MAX(now, term->last_epoch + 1);
}

static struct binding *binding_new(struct instance *instance, const char *resource_key, const struct claim *claim)
{
    struct binding *binding =
        memory_zeroed(sizeof *binding + strlen(resource_key) + strlen(claim->key) + strlen(claim->resource_uid) + 3);
    char *cursor = binding->text;
    binding->node.key = text_place(&cursor, resource_key);
    binding->key = text_place(&cursor, claim->key);
    binding->resource_uid = text_place(&cursor, claim->resource_uid);
    binding->epoch = claim->epoch;
    binding->restarts = claim->restarts;
    binding->instance = instance;

    struct binding *first = fleet_binding(instance->fleet, resource_key);
    if (first) {
        binding->twin = first->twin;
        first->twin = binding;
    } else {
        map_insert(&instance->fleet->bindings, &binding->node, binding->text);
    }
    list_append(&instance->bindings, &binding->instance_node);
    instance->claims_size += ledger_claim_size(claim->key);
    instance->used = true;
    return binding;
}

static void binding_free(struct binding *binding)
{
    struct instance *instance = binding->instance;
    struct fleet *fleet = instance->fleet;
    fleet_notify(fleet, binding_gone, binding);
    struct binding *before = fleet_binding(fleet, binding->node.key);
    if (before == binding) {
        map_remove(&fleet->bindings, &binding->node);
        if (binding->twin)
            map_insert(&fleet->bindings, &binding->twin->node, binding->twin->text);
    } else {
        while (before->twin != binding)
            before = before->twin;
        before->twin = binding->twin;
    }
    list_remove(&binding->instance_node);
    instance->claims_size -= ledger_claim_size(binding->key);
    free(binding);
}

static struct binding *find_on(const struct instance *instance, const char *resource_key)
{
    struct binding *binding = fleet_binding(instance->fleet, resource_key);
    while (binding && binding->instance != instance)
        binding = binding->twin;
    return binding;
}

void binding_claim(struct instance *instance, const struct resource *resource)
{
    struct claim claim = {
        .key = resource->key,
        .resource_uid = resource->object.uid,
        .epoch = next_epoch(instance->fleet->term, resource->status.epoch),
        .restarts = instance->pod->restarts,
    };
    binding_new(instance, resource->object.key, &claim);
    instance_refresh(instance);
}

void binding_reclaim(struct binding *binding, int64_t floor)
{
    binding->epoch = next_epoch(binding->instance->fleet->term, MAX(floor, binding->epoch));
    binding->restarts = binding->instance->pod->restarts;
    binding->recorded = false;
    instance_refresh(binding->instance);
}

/* Stands in for a Pod that the cache does not have, until a GET says what became of it. */
static struct instance *expect_instance(struct fleet *fleet, const struct resource *resource)
{
    AUTO_JSON cJSON *json = object_new_json(&pod_type, resource->object.namespace, resource->status.instance);
    cJSON *metadata = json_member(json, "metadata");
    json_set_string(metadata, "uid", resource->status.instance_uid);
    json_set_string(json_member(metadata, "labels"), LABEL_POOL, strchr(resource->pool_key, '/') + 1);
    struct object *pod = object_decode(&pod_type, json);
    instance_on_pod(fleet, NULL, pod);
    instance_on_pod(fleet, pod, NULL);
    object_release(pod);
    return fleet_instance(fleet, resource->status.instance_uid);
}

void binding_restore(struct fleet *fleet, const struct resource *resource)
{
    const struct resource_status *status = &resource->status;
    note_epoch(fleet->term, status->epoch);
    if (!status->instance || !status->instance_uid || resource->object.error)
        return;
    struct instance *instance = fleet_instance(fleet, status->instance_uid);
    if (!instance)
        instance = expect_instance(fleet, resource);
    bool released = status->phase == RESOURCE_CLOSING && !instance->missing;
    if (released || instance->pod->stopped || find_on(instance, resource->object.key) ||
        !text_equal(instance->pod->pool_key, resource->pool_key))
        return;
    struct claim claim = {resource->key, resource->object.uid, status->epoch, status->restarts};
    binding_new(instance, resource->object.key, &claim)->established = true;
    instance_refresh(instance);
}

void binding_release(struct binding *binding)
{
    binding->released = true;
    reconciler_enqueue(binding->instance->fleet->reconciler, binding->instance->uid);
}

void binding_abandon(struct binding *binding)
{
    binding->abandoned = true;
    instance_retire(binding->instance);
}

static struct binding *binding_for(struct instance *instance, const struct claim *claim)
{
    const struct pod *pod = instance->pod;
    struct resource_name name = resource_name(strchr(pod->pool_key, '/') + 1, claim->key);
    struct object_key resource_key = object_key(pod->object.namespace, name.text);
    struct binding *binding = find_on(instance, resource_key.text);
    return binding ? binding : binding_new(instance, resource_key.text, claim);
}

static void observe_claim(struct binding *binding, const struct claim *claim)
{
    struct fleet *fleet = binding->instance->fleet;
    bool was_recorded = binding->recorded;
    note_epoch(fleet->term, claim->epoch);
    binding->listed = true;
    binding->recorded = claim->epoch == binding->epoch;
    binding->established |= binding->recorded;
    if (binding->recorded && !was_recorded)
        fleet_notify(fleet, binding_changed, binding);
}

void bindings_observe(struct instance *instance)
{
    const struct ledger *ledger = &instance->pod->ledger;
    if (instance->pod->stopped) {
        bindings_drop(instance);
        return;
    }
    list_for_each(binding, &instance->bindings, struct binding, instance_node)
        binding->listed = false;
    /* Claims are written in the order of the list, so the next binding is nearly always the one. */
    struct binding *next = list_first(&instance->bindings, struct binding, instance_node);
    for (int i = 0; i < ledger->claim_count; i++) {
        const struct claim *claim = &ledger->claims[i];
        struct binding *binding = next && text_equal(next->key, claim->key) ? next : binding_for(instance, claim);
        observe_claim(binding, claim);
        next = list_entry(binding->instance_node.next, struct binding, instance_node);
    }
    list_for_each(binding, &instance->bindings, struct binding, instance_node)
        binding->recorded &= binding->listed;
}

void bindings_settle(struct instance *instance)
{
    const struct pool *pool = instance->group ? instance->group->pool : NULL;
    size_t count = instance->bindings.length;
    /* The Pod may have changed since it was picked: a conflict means deciding again. */
    bool closed = !pool || instance->standing >= STANDING_DRAINING || (!pool->reuse && instance->pod->ledger.used);
    list_for_each(binding, &instance->bindings, struct binding, instance_node) {
        bool refused = !binding->established && (closed || instance_tenants(instance) > instance_capacity(instance));
        if (!binding->listed && (binding->released || refused))
            binding_free(binding);
    }
    if (instance->bindings.length != count)
        instance_refresh(instance);
}

void bindings_notify(struct instance *instance)
{
    list_for_each(binding, &instance->bindings, struct binding, instance_node)
        fleet_notify(instance->fleet, binding_changed, binding);
}

void fleet_announce_bindings(struct fleet *fleet)
{
    map_for_each(instance, &fleet->instances, struct instance, node)
        bindings_notify(instance);
}

void bindings_drop(struct instance *instance)
{
    list_for_each(binding, &instance->bindings, struct binding, instance_node)
        binding_free(binding);
}
