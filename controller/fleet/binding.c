/* Keeps the bindings by key and by instance, compares them with the Pods' claims, and issues epochs. */
#include "controller/fleet/binding.h"

#include "base/shared_text.h"
#include "base/text.h"

/* No leader's clock is this far ahead, so a higher epoch is forged. It then binds only the key that shows it. */
#define PLAUSIBLE_LEAD (24 * HOUR)

struct binding_table {
    struct process *process;
    struct notifier *notifier;
    struct fleet_listener listener;
    struct map by_key; /* the first binding of each resource */
    struct map sets;   /* by the instance's UID */
    int64_t last_epoch;
};

/* One instance's bindings. They share its notice, which keeps a binding small. */
struct binding_set {
    struct map_node node;
    struct notice notice;
    struct binding_table *table;
    struct instance *instance;
    struct list bindings;
    struct list dropped; /* until listeners have heard of it */
};

struct binding {
    struct map_node node; /* `node.key` is its resource's namespace/name */
    struct list_node set_node;
    struct binding_set *set;
    struct binding *twin;
    const char *key, *resource_uid;
    char *containers; /* shared text */
    int64_t epoch;
    int restarts;
    bool listed : 1;      /* the Pod lists the key */
    bool recorded : 1;    /* and with this epoch */
    bool established : 1; /* it has been recorded, with some epoch */
    bool untouched : 1;   /* this leader gave it its epoch, if any, and nothing of the key has reached the app */
    bool open : 1;        /* as in its claim */
    bool unsettled : 1, shown_unsettled : 1;
    bool unbuilt : 1, close_failed : 1, parked : 1, released : 1, abandoned : 1;
    bool changed : 1, drained : 1; /* since listeners were last told */
    char text[];
};

/* Any change of what this counts stands between a call with -1 and a call with +1. */
static void count(const struct binding *binding, int sign)
{
    struct claim_counts counts = {.all = 1,
                                  .parked = binding->parked,
                                  .sticky = binding->close_failed || binding->unsettled,
                                  .bytes = (int)ledger_claim_size(binding->key, binding->containers)};
    instance_count_claims(binding->set->instance, counts, sign);
}

static void binding_free(struct binding *binding)
{
    list_remove(&binding->set_node);
    text_unshare(binding->containers);
    free(binding);
}

static void set_free(struct binding_set *set)
{
    list_for_each(binding, &set->bindings, struct binding, set_node)
        binding_free(binding);
    list_for_each(binding, &set->dropped, struct binding, set_node)
        binding_free(binding);
    notice_withdraw(&set->notice);
    map_remove(&set->table->sets, &set->node);
    free(set);
}

static void announce(struct notice *notice)
{
    struct binding_set *set = container_of(notice, struct binding_set, notice);
    struct notifier *notifier = set->table->notifier;
    list_for_each(binding, &set->dropped, struct binding, set_node) {
        notifier_tell(notifier, binding_gone, binding);
        binding_free(binding);
    }
    list_for_each(binding, &set->bindings, struct binding, set_node) {
        bool changed = binding->changed, drained = binding->drained;
        binding->changed = binding->drained = false;
        if (changed)
            notifier_tell(notifier, binding_changed, binding);
        if (drained)
            notifier_tell(notifier, binding_drained, binding);
    }
    if (!set->bindings.length)
        set_free(set);
}

static void mark_dirty(struct binding *binding)
{
    binding->changed = true;
    notifier_post(binding->set->table->notifier, &binding->set->notice);
}

void binding_note_drained(struct binding *binding)
{
    binding->drained = true;
    notifier_post(binding->set->table->notifier, &binding->set->notice);
}

static struct binding_set *find_set(const struct binding_table *table, const struct instance *instance)
{
    return map_get(&table->sets, instance_uid(instance), struct binding_set, node);
}

struct binding *binding_table_first_on(const struct binding_table *table, const struct instance *instance)
{
    const struct binding_set *set = find_set(table, instance);
    return set ? list_first(&set->bindings, struct binding, set_node) : NULL;
}

struct binding *binding_next_on_instance(const struct binding *binding)
{
    return list_entry(binding->set_node.next, struct binding, set_node);
}

static void on_instance_health_changed(void *context, struct instance *instance)
{
    for (struct binding *binding = binding_table_first_on(context, instance); binding;
         binding = binding_next_on_instance(binding)) {
        /* Here and not in the key's reconcile, so that one write records both the readiness and the epoch. */
        if (!binding->epoch && !binding->released && instance_takes_work(instance))
            binding_reclaim(binding, 0);
        mark_dirty(binding);
    }
}

struct binding_table *binding_table_new(struct process *process, struct notifier *notifier, int64_t last_epoch)
{
    struct binding_table *table = memory_new(struct binding_table);
    *table = (struct binding_table){
        .process = process,
        .notifier = notifier,
        .listener = {.context = table, .instance_health_changed = on_instance_health_changed},
        .last_epoch = last_epoch,
    };
    map_init(&table->by_key, &process->hash_seed);
    map_init(&table->sets, &process->hash_seed);
    notifier_listen(notifier, &table->listener);
    return table;
}

void binding_table_free(struct binding_table *table)
{
    fleet_unlisten(&table->listener);
    map_clear(&table->by_key);
    map_for_each(set, &table->sets, struct binding_set, node)
        set_free(set);
    free(table);
}

int64_t binding_table_last_epoch(const struct binding_table *table)
{
    return table->last_epoch;
}

struct binding *binding_table_get(const struct binding_table *table, const char *resource_key)
{
    return map_get(&table->by_key, resource_key, struct binding, node);
}

bool binding_table_scan(const struct binding_table *table, struct map_scan *scan)
{
    return map_scan(&table->by_key, scan);
}

struct binding_status binding_status(const struct binding *binding)
{
    return (struct binding_status){
        .claim = {binding->key, binding->resource_uid, binding->containers, binding->epoch, binding->restarts,
                  binding->unsettled, binding->open},
        .recorded = binding->recorded,
        .touched = binding->established && !binding->untouched,
        .opening = binding->open && !binding->established,
        .unsettling = binding->unsettled && !binding->shown_unsettled,
        .unbuilt = binding->unbuilt,
        .close_failed = binding->close_failed,
        .parked = binding->parked,
        .released = binding->released,
        .abandoned = binding->abandoned,
    };
}

struct instance *binding_instance(const struct binding *binding)
{
    return binding->set->instance;
}

const char *binding_resource_key(const struct binding *binding)
{
    return binding->text;
}

struct binding *binding_twin(const struct binding *binding)
{
    return binding->twin;
}

bool binding_shares_with_nobody(const struct binding *binding)
{
    list_for_each(other, &binding->set->bindings, struct binding, set_node) {
        if (!other->unbuilt && !other->parked && !other->released)
            return false;
    }
    return true;
}

bool binding_needs_write(const struct binding *binding)
{
    return binding->released || !binding->recorded || binding->unsettled != binding->shown_unsettled;
}

/* Whoever may edit a pool's objects can write any epoch there, so what they show never counts beyond that pool. */
void binding_table_note_epoch(const struct binding_table *table, struct pool_state *state, int64_t epoch)
{
    if (state && epoch > pool_state_last_epoch(state) &&
        epoch < MAX(clock_wall(table->process), table->last_epoch) + PLAUSIBLE_LEAD)
        pool_state_raise_epoch(state, epoch);
}

static int64_t next_epoch(struct binding_table *table, const struct instance *instance, int64_t floor)
{
    struct pool_state *state = instance_pool_state(instance);
    instant now = clock_wall(table->process);
    table->last_epoch = MAX(now, table->last_epoch + 1);
    floor = MAX(floor, state ? pool_state_last_epoch(state) : 0);
    int64_t epoch = MAX(table->last_epoch, floor + 1);
    binding_table_note_epoch(table, state, epoch);
    return epoch;
}

static struct binding_set *set_for(struct binding_table *table, struct instance *instance)
{
    struct binding_set *set = find_set(table, instance);
    if (!set) {
        set = memory_new(struct binding_set);
        *set = (struct binding_set){.notice.announce = announce, .table = table, .instance = instance};
        map_insert(&table->sets, &set->node, instance_uid(instance));
    }
    return set;
}

static struct binding *binding_new(struct binding_table *table, struct instance *instance, const char *resource_key,
                                   const struct claim *claim)
{
    struct binding *binding =
        memory_zeroed(sizeof *binding + strlen(resource_key) + strlen(claim->key) + strlen(claim->resource_uid) + 3);
    char *cursor = binding->text;
    text_place(&cursor, resource_key);
    binding->key = text_place(&cursor, claim->key);
    binding->resource_uid = text_place(&cursor, claim->resource_uid);
    binding->containers = text_share(claim->containers);
    binding->epoch = claim->epoch;
    binding->restarts = claim->restarts;
    binding->unsettled = claim->unsettled;
    binding->open = claim->open;
    binding->untouched = !claim->epoch && instance_pod(instance)->volume;
    binding->set = set_for(table, instance);
    list_append(&binding->set->bindings, &binding->set_node);
    count(binding, +1);

    struct binding *first = binding_table_get(table, resource_key);
    if (first) {
        binding->twin = first->twin;
        first->twin = binding;
    } else {
        map_insert(&table->by_key, &binding->node, binding->text);
    }
    return binding;
}

/* Afterwards nothing finds it or counts it. */
static void detach(struct binding *binding)
{
    struct binding_table *table = binding->set->table;
    struct binding *before = binding_table_get(table, binding->text);
    if (before == binding) {
        map_remove(&table->by_key, &binding->node);
        if (binding->twin)
            map_insert(&table->by_key, &binding->twin->node, binding->twin->text);
    } else {
        while (before->twin != binding)
            before = before->twin;
        before->twin = binding->twin;
    }
    binding->twin = NULL;
    list_remove(&binding->set_node);
    count(binding, -1);
}

static void drop(struct binding *binding)
{
    detach(binding);
    list_append(&binding->set->dropped, &binding->set_node);
    notifier_post(binding->set->table->notifier, &binding->set->notice);
}

static struct binding *find_on(const struct binding_table *table, const struct instance *instance,
                               const char *resource_key)
{
    struct binding *binding = binding_table_get(table, resource_key);
    while (binding && binding_instance(binding) != instance)
        binding = binding->twin;
    return binding;
}

/* The record of the app as it runs now, for the caller to free; or NULL. */
static char *record_app(const struct instance *instance)
{
    return instance_pool(instance) ? app_record(instance_pod(instance), instance_pool(instance)) : NULL;
}

static struct binding *claim_anew(struct binding_table *table, struct instance *instance,
                                  const struct resource *resource, int64_t floor, bool unsettled)
{
    AUTO_FREE char *containers = record_app(instance);
    struct claim claim = {resource->key,
                          resource->object.uid,
                          containers,
                          next_epoch(table, instance, floor),
                          instance_pod(instance)->restarts,
                          unsettled};
    return binding_new(table, instance, resource->object.key, &claim);
}

void binding_table_claim(struct binding_table *table, struct instance *instance, const struct resource *resource)
{
    const struct pool *pool = instance_pool(instance);
    struct binding *binding = claim_anew(table, instance, resource, resource->status.epoch, false);
    binding->open = pool && pool->gateway.present && pool->keys.construct.kind == HANDLER_NONE &&
                    !pool_has_volumes(pool) && !pool->sandbox.present && !resource->sandbox;
    binding->untouched = !binding->open;
    instance_refresh(instance);
}

/* Whether the process that got the unanswered `construct` may still run. With several containers, any may have it. */
static bool stays_unsettled(const struct binding *binding)
{
    return binding->unsettled && !app_replaced_since(instance_pod(binding_instance(binding)), binding->containers);
}

void binding_reclaim(struct binding *binding, int64_t floor)
{
    struct instance *instance = binding_instance(binding);
    AUTO_FREE char *containers = record_app(instance);
    count(binding, -1);
    binding->epoch = next_epoch(binding->set->table, instance, MAX(floor, binding->epoch));
    binding->unsettled = stays_unsettled(binding);
    binding->recorded = binding->open = false;
    text_unshare(binding->containers);
    binding->containers = text_share(containers);
    binding->restarts = instance_pod(instance)->restarts;
    count(binding, +1);
    instance_refresh(instance);
}

void binding_revive(struct binding *parked, const struct resource *resource)
{
    struct binding_set *set = parked->set;
    int64_t floor = MAX(parked->epoch, resource->status.epoch);
    bool unsettled = stays_unsettled(parked);
    detach(parked);
    binding_free(parked);
    struct binding *binding = claim_anew(set->table, set->instance, resource, floor, unsettled);
    binding->listed = binding->established = true;
    instance_refresh(set->instance);
}

bool binding_touch(struct binding *binding)
{
    bool first = binding->untouched;
    binding->untouched = binding->unbuilt = false;
    return first;
}

void binding_note_unbuilt(struct binding *binding, bool started)
{
    binding->untouched = !started;
    binding->unbuilt = true;
}

void binding_unsettle(struct binding *binding)
{
    /* The app restarted while the call was being made, so its new process may be the one that has it. */
    if (app_replaced_since(instance_pod(binding_instance(binding)), binding->containers))
        binding_reclaim(binding, 0);
    count(binding, -1);
    binding->unsettled = true;
    count(binding, +1);
    instance_refresh(binding_instance(binding));
}

void binding_note_close_failure(struct binding *binding)
{
    if (binding->close_failed)
        return;
    count(binding, -1);
    binding->close_failed = true;
    count(binding, +1);
    instance_refresh(binding_instance(binding));
    mark_dirty(binding);
}

static void set_parked(struct binding *binding, bool parked)
{
    count(binding, -1);
    binding->parked = parked;
    count(binding, +1);
}

void binding_close(struct binding *binding)
{
    if (!stays_unsettled(binding)) {
        binding_release(binding);
    } else if (!binding->parked) {
        set_parked(binding, true);
        instance_refresh(binding_instance(binding));
        mark_dirty(binding);
    }
}

void binding_release(struct binding *binding)
{
    set_parked(binding, false);
    binding->released = true;
    instance_mark_dirty(binding_instance(binding));
}

void binding_abandon(struct binding *binding)
{
    binding->abandoned = true;
    instance_drain(binding_instance(binding));
}

/* The last leader's call lost its connection. An app need not notice that, and a command runs on or starts late. */
void binding_restore_construct(struct binding *binding)
{
    const struct pool *pool = instance_pool(binding_instance(binding));
    if (pool && pool->keys.construct.kind != HANDLER_NONE)
        binding_unsettle(binding);
}

void binding_table_restore(struct binding_table *table, struct instance *instance, const struct resource *resource)
{
    const struct resource_status *status = &resource->status;
    const struct pod *pod = instance_pod(instance);
    bool released = status->phase == RESOURCE_CLOSING && !instance_is_missing(instance);
    if (released || pod->stopped || !text_equal(pod->pool_key, resource->pool_key))
        return;
    struct binding *binding = find_on(table, instance, resource->object.key);
    if (!binding) {
        struct claim claim = {resource->key, resource->object.uid, status->containers, status->epoch, status->restarts};
        binding = binding_new(table, instance, resource->object.key, &claim);
        binding->established = true;
        instance_refresh(instance);
    }
    if (status->phase == RESOURCE_CONSTRUCTING)
        binding_restore_construct(binding);
}

static struct binding *binding_for(struct binding_table *table, struct instance *instance, const struct claim *claim)
{
    const struct pod *pod = instance_pod(instance);
    struct resource_name name = resource_name(object_key_name(pod->pool_key), claim->key);
    struct object_key resource_key = object_key(pod->object.namespace, name.text);
    struct binding *binding = find_on(table, instance, resource_key.text);
    return binding ? binding : binding_new(table, instance, resource_key.text, claim);
}

static void observe_claim(struct binding *binding, const struct claim *claim)
{
    bool was_recorded = binding->recorded;
    bool was_unsettled = binding->shown_unsettled;
    binding_table_note_epoch(binding->set->table, instance_pool_state(binding_instance(binding)), claim->epoch);
    binding->listed = true;
    binding->shown_unsettled = claim->unsettled;
    binding->recorded = claim->epoch == binding->epoch;
    binding->established |= binding->recorded;
    if ((binding->recorded && !was_recorded) || (binding->shown_unsettled && !was_unsettled))
        mark_dirty(binding);
}

void binding_table_observe(struct binding_table *table, struct instance *instance)
{
    const struct pod *pod = instance_pod(instance);
    if (pod->stopped) {
        binding_table_drop(table, instance);
        return;
    }
    struct binding *first = binding_table_first_on(table, instance);
    for (struct binding *binding = first; binding; binding = binding_next_on_instance(binding))
        binding->listed = false;
    /* Claims are written in the order of the list, so the next binding is nearly always the right one. */
    struct binding *next = first;
    for (int i = 0; i < pod->ledger.claim_count; i++) {
        const struct claim *claim = &pod->ledger.claims[i];
        struct binding *binding =
            next && text_equal(next->key, claim->key) ? next : binding_for(table, instance, claim);
        observe_claim(binding, claim);
        next = binding_next_on_instance(binding);
    }
    for (struct binding *binding = first; binding; binding = binding_next_on_instance(binding))
        binding->recorded &= binding->listed;
}

void binding_table_settle(struct binding_table *table, struct instance *instance)
{
    struct binding_set *set = find_set(table, instance);
    if (!set)
        return;
    size_t before = set->bindings.length;
    list_for_each(binding, &set->bindings, struct binding, set_node) {
        /* The Pod may have changed since it was picked. Dropping the claim lets its key wait for another. */
        if (!binding->listed && (binding->released || (!binding->established && instance_rejects_new_claims(instance))))
            drop(binding);
    }
    if (set->bindings.length != before)
        instance_refresh(instance);
}

void binding_table_drop(struct binding_table *table, const struct instance *instance)
{
    for (struct binding *binding; (binding = binding_table_first_on(table, instance));)
        drop(binding);
}
