#include "api/names.h"
#include "base/shared_text.h"
#include "base/text.h"
#include "controller/fleet/gateways.h"
#include "controller/fleet/internal.h"

struct binding *fleet_binding(const struct fleet *fleet, const char *resource_key)
{
    return map_get(&fleet->bindings, resource_key, struct binding, node);
}

/* No leader's clock is this far ahead, so a higher epoch is forged. It then binds only the key that shows it. */
#define PLAUSIBLE_LEAD (24 * HOUR)

/* Whoever may edit a pool's objects can write any epoch there, so what they show never counts beyond that pool. */
static void note_epoch(struct group *group, int64_t epoch)
{
    if (group && epoch > group->last_epoch &&
        epoch < MAX(clock_wall(group->fleet->runtime->process), group->fleet->last_epoch) + PLAUSIBLE_LEAD)
        group->last_epoch = epoch;
}

static int64_t next_epoch(struct instance *instance, int64_t floor)
{
    struct fleet *fleet = instance->fleet;
    instant now = clock_wall(fleet->runtime->process);
    fleet->last_epoch = MAX(now, fleet->last_epoch + 1);
    floor = MAX(floor, instance->group ? instance->group->last_epoch : 0);
    int64_t epoch = MAX(fleet->last_epoch, floor + 1);
    note_epoch(instance->group, epoch);
    return epoch;
}

static void set_containers(struct binding *binding, const char *containers)
{
    size_t *size = &binding->instance->claims_size;
    char *old = binding->containers;
    *size = *size - slice_of(old).length + slice_of(containers).length;
    binding->containers = text_share(containers);
    text_unshare(old);
}

/* Binds it to the app as that runs now. */
static void record_app(struct binding *binding)
{
    const struct instance *instance = binding->instance;
    const struct pool *pool = instance->group ? instance->group->pool : NULL;
    AUTO_FREE char *record = pool ? app_record(instance->pod, pool) : NULL;
    set_containers(binding, record);
    binding->restarts = instance->pod->restarts;
}

static void set_parked(struct binding *binding, bool parked)
{
    binding->instance->parked += parked - binding->parked;
    binding->parked = parked;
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
    binding->unsettled = claim->unsettled;
    binding->instance = instance;
    set_containers(binding, claim->containers);

    struct binding *first = fleet_binding(instance->fleet, resource_key);
    if (first) {
        binding->twin = first->twin;
        first->twin = binding;
    } else {
        map_insert(&instance->fleet->bindings, &binding->node, binding->text);
    }
    list_append(&instance->bindings, &binding->instance_node);
    instance->claims_size += ledger_claim_size(claim->key, NULL);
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
    set_containers(binding, NULL);
    set_parked(binding, false);
    instance->claims_size -= ledger_claim_size(binding->key, NULL);
    free(binding);
}

static struct binding *find_on(const struct instance *instance, const char *resource_key)
{
    struct binding *binding = fleet_binding(instance->fleet, resource_key);
    while (binding && binding->instance != instance)
        binding = binding->twin;
    return binding;
}

static struct binding *claim_anew(struct instance *instance, const struct resource *resource, int64_t floor)
{
    struct claim claim = {resource->key, resource->object.uid, .epoch = next_epoch(instance, floor)};
    struct binding *binding = binding_new(instance, resource->object.key, &claim);
    record_app(binding);
    return binding;
}

void binding_claim(struct instance *instance, const struct resource *resource)
{
    claim_anew(instance, resource, resource->status.epoch)->untouched = true;
    instance_refresh(instance);
}

enum app_change binding_app_change(const struct binding *binding)
{
    return app_change_since(binding->instance->pod, binding->containers, binding->restarts);
}

/* Whether the process that got the unanswered `construct` may still run. With several containers, any may have it. */
static bool stays_unsettled(const struct binding *binding)
{
    return binding->unsettled && !app_replaced_since(binding->instance->pod, binding->containers);
}

void binding_reclaim(struct binding *binding, int64_t floor)
{
    binding->epoch = next_epoch(binding->instance, MAX(floor, binding->epoch));
    binding->unsettled = stays_unsettled(binding);
    binding->recorded = false;
    record_app(binding);
    instance_refresh(binding->instance);
}

void binding_revive(struct binding *parked, const struct resource *resource)
{
    struct instance *instance = parked->instance;
    int64_t floor = MAX(parked->epoch, resource->status.epoch);
    bool unsettled = stays_unsettled(parked);
    binding_free(parked);
    struct binding *binding = claim_anew(instance, resource, floor);
    binding->listed = binding->established = true;
    binding->unsettled = unsettled;
    instance_refresh(instance);
}

void binding_unsettle(struct binding *binding)
{
    binding->unsettled = true;
    reconciler_enqueue(binding->instance->fleet->reconciler, binding->instance->uid);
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

/* The last leader's call ended with that leader, and the app need not have noticed. */
static bool constructs_by_http(const struct instance *instance)
{
    return instance->group && instance->group->pool && instance->group->pool->keys.construct.kind == HANDLER_HTTP;
}

void binding_restore(struct fleet *fleet, const struct resource *resource)
{
    const struct resource_status *status = &resource->status;
    note_epoch(fleet_group(fleet, resource->pool_key), status->epoch);
    if (!status->instance || !status->instance_uid || resource->object.error)
        return;
    struct instance *instance = fleet_instance(fleet, status->instance_uid);
    if (!instance)
        instance = expect_instance(fleet, resource);
    bool released = status->phase == RESOURCE_CLOSING && !instance->missing;
    if (released || instance->pod->stopped || !text_equal(instance->pod->pool_key, resource->pool_key))
        return;
    struct binding *binding = find_on(instance, resource->object.key);
    if (!binding) {
        struct claim claim = {resource->key, resource->object.uid, status->containers, status->epoch, status->restarts};
        binding = binding_new(instance, resource->object.key, &claim);
        binding->established = true;
    }
    binding->unsettled |= status->phase == RESOURCE_CONSTRUCTING && constructs_by_http(instance);
    instance_refresh(instance);
}

void binding_restore_orphans(struct fleet *fleet)
{
    map_for_each(instance, &fleet->instances, struct instance, node) {
        list_for_each(binding, &instance->bindings, struct binding, instance_node) {
            const struct object *resource = informer_get(fleet->runtime->caches.resources, binding->node.key);
            if (!resource || !text_equal(resource->uid, binding->resource_uid))
                binding->unsettled |= constructs_by_http(instance);
        }
    }
}

void binding_note_close_failure(struct binding *binding)
{
    binding->close_failed = true;
    instance_refresh(binding->instance);
    fleet_notify(binding->instance->fleet, binding_changed, binding);
}

bool binding_shares_with_nobody(const struct binding *binding)
{
    list_for_each(other, &binding->instance->bindings, struct binding, instance_node) {
        if (!other->unbuilt && !other->parked && !other->released)
            return false;
    }
    return true;
}

void binding_close(struct binding *binding)
{
    if (!stays_unsettled(binding)) {
        binding_release(binding);
    } else if (!binding->parked) {
        set_parked(binding, true);
        instance_refresh(binding->instance);
        fleet_notify(binding->instance->fleet, binding_changed, binding);
    }
}

bool binding_in_use(const struct binding *binding)
{
    const struct instance *instance = binding->instance;
    if (!instance->group || !instance->group->pool || !instance->group->pool->gateway.present)
        return false;
    return !instance->gateways_listed || !gateways_let_go(instance->fleet->gateways, instance, binding->epoch);
}

void binding_release(struct binding *binding)
{
    set_parked(binding, false);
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
    bool was_unsettled = binding->shown_unsettled;
    note_epoch(binding->instance->group, claim->epoch);
    binding->listed = true;
    binding->shown_unsettled = claim->unsettled;
    binding->recorded = claim->epoch == binding->epoch;
    binding->established |= binding->recorded;
    if ((binding->recorded && !was_recorded) || (binding->shown_unsettled && !was_unsettled))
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
    bool closed = !pool || instance->standing >= STANDING_DRAINING ||
                  instance->refused_until > clock_monotonic(instance->fleet->runtime->process) ||
                  (!pool->reuse && instance->pod->ledger.used);
    list_for_each(binding, &instance->bindings, struct binding, instance_node) {
        bool refused = !binding->established && (closed || instance_tenants(instance) > instance_capacity(instance));
        if (!binding->listed && (binding->released || refused))
            binding_free(binding);
    }
    /* A claim or slot that never reached the Pod has not used it up. */
    bool unused = instance->used && !instance_tenants(instance) && !instance->pod->ledger.used;
    instance->used &= !unused;
    if (instance->bindings.length != count || unused)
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
