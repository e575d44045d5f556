#include "base/text.h"
#include "controller/instance/internal.h"

#include <limits.h>

static const struct pool *pool_of(const struct instance *instance)
{
    return instance->group ? instance->group->pool : NULL;
}

bool instance_ready(const struct instance *instance)
{
    const struct pod *pod = instance->pod;
    return !instance->missing && (pod->ready || (pod->awaits_probe && instance->probed == pod->readiness_changed_at));
}

bool instance_takes_work(const struct instance *instance)
{
    return pool_of(instance) && !instance->group->deleted && instance->standing < STANDING_DRAINING &&
           instance_ready(instance) && (instance->age == AGE_CURRENT || !group_proven(instance->group));
}

int instance_tenants(const struct instance *instance)
{
    return (int)instance->bindings.length + instance->task_slots;
}

int instance_capacity(const struct instance *instance)
{
    const struct pool *pool = pool_of(instance);
    return !pool ? 0 : pool->keys.present ? pool->keys.per_instance : pool->tasks.per_instance;
}

static int room_of(const struct instance *instance)
{
    const struct pool *pool = pool_of(instance);
    if (!pool || !instance_takes_work(instance) || (instance->used && !pool->reuse) ||
        instance->claims_size >= LEDGER_CLAIMS_LIMIT)
        return 0;
    int load_limit = pool->scaling.max_instance_load;
    if (pool->keys.present && load_limit && instance->in_flight > load_limit)
        return 0;
    return MAX(instance_capacity(instance) - instance_tenants(instance), 0);
}

/* Whether it has nothing left to do: it is spent (G2), or it was kept from a rollout only by its tenants. */
static bool is_finished(const struct instance *instance)
{
    const struct pool *pool = pool_of(instance);
    if (!pool || instance_tenants(instance))
        return false;
    bool serves_requests = pool->gateway.present && !pool->keys.present;
    return (instance->used && !pool->reuse) || (instance->standing == STANDING_BUSY && instance->age == AGE_OLD &&
                                                group_proven(instance->group) && !serves_requests);
}

static enum standing standing_of(const struct instance *instance)
{
    if (instance->missing || instance->pod->object.deleting || instance->pod->stopped)
        return STANDING_LEAVING;
    if (instance->retiring)
        return STANDING_DRAINING;
    if (instance_tenants(instance))
        return STANDING_BUSY;
    return instance_ready(instance) ? STANDING_FREE : STANDING_STARTING;
}

static void set_member(struct list *list, struct list_node *node, bool member)
{
    if (!member)
        list_remove(node);
    else if (node->list != list)
        list_append(list, node);
}

static void file_in_group(struct instance *instance)
{
    struct group *group = instance->group;
    bool active = instance->standing < STANDING_DRAINING;
    set_member(&group->instances[instance->age][instance->standing], &instance->standing_node, true);
    set_member(&group->serving, &instance->serving_node, active && instance_ready(instance));
    set_member(&group->troubled, &instance->troubled_node, active && instance->pod->problem.reason);

    int room = room_of(instance);
    int counted = instance->standing == STANDING_BUSY ? room : 0;
    group->room += counted - instance->counted_room;
    instance->counted_room = counted;
    if (room)
        heap_put(&group->open, &instance->open_node);
    else
        heap_remove(&group->open, &instance->open_node);
}

static void note_transition(struct instance *instance, enum standing before)
{
    struct group *group = instance->group;
    bool busy = instance->standing == STANDING_BUSY;
    if (busy || before == STANDING_BUSY)
        group_note_work(group);
    if (busy && before == STANDING_FREE) {
        group->history.taken++;
        group->claimed_at = group->worked_at;
    }
    if (instance->was_ready || !instance_ready(instance))
        return;
    instance->was_ready = true;
    duration took = clock_monotonic() - instance->seen_at;
    duration smoothed = group->history.start_time;
    group->history.start_time = smoothed ? (3 * smoothed + took) / 4 : took;
    group->history.readied += instance->age == AGE_CURRENT;
}

void instance_refresh(struct instance *instance)
{
    struct fleet *fleet = instance->fleet;
    struct group *group = instance->group;
    const struct pool *pool = pool_of(instance);
    enum standing before = instance->standing;
    instance->age = pool && !text_equal(instance->pod->revision, pool->revision) ? AGE_OLD : AGE_CURRENT;
    instance->retiring |= is_finished(instance);
    instance->standing = standing_of(instance);
    set_member(&fleet->draining, &instance->draining_node, instance->standing == STANDING_DRAINING);
    if (group) {
        file_in_group(instance);
        note_transition(instance, before);
    }
    if (before != instance->standing && MAX(before, instance->standing) >= STANDING_DRAINING)
        bindings_notify(instance);
    fleet_notify(fleet, instance_changed, instance);
    if (group)
        group_stir(group);
    reconciler_enqueue(fleet->reconciler, instance->uid);
    if (pool && instance->age == AGE_CURRENT && instance->serving_node.list && !group_proven(group))
        group_prove(group);
}

static void leave_group(struct instance *instance)
{
    struct group *group = instance->group;
    if (!group)
        return;
    list_remove(&instance->standing_node);
    list_remove(&instance->serving_node);
    list_remove(&instance->troubled_node);
    heap_remove(&group->open, &instance->open_node);
    group->room -= instance->counted_room;
    group->instance_count--;
    instance->counted_room = 0;
    instance->group = NULL;
    group_stir(group);
    group_collect(group);
}

static void join_owner(struct instance *instance)
{
    const struct pod *pod = instance->pod;
    struct group *group = pod->owner_uid ? map_get(&instance->fleet->groups, pod->owner_uid, struct group, node) : NULL;
    if (group && !text_equal(group->key, pod->pool_key))
        group = NULL;
    if (group == instance->group)
        return;
    /* To listeners, a pod that changes hands is one instance going and another coming. */
    if (instance->group)
        fleet_notify(instance->fleet, instance_gone, instance);
    instance->task_state = NULL;
    leave_group(instance);
    if ((instance->group = group))
        group->instance_count++;
}

static struct instance *instance_new(struct fleet *fleet, const struct pod *pod)
{
    size_t size = strlen(pod->object.uid) + 1;
    struct instance *instance = memory_zeroed(sizeof *instance + size);
    instance->fleet = fleet;
    instance->seen_at = clock_monotonic();
    instance->task_slots = pod->ledger.task_slots;
    instance->slots_sent = INT_MAX;
    instance->probed = pod->ledger.probed;
    instance->was_ready = pod->ready;
    map_insert(&fleet->instances, &instance->node, memcpy(instance->uid, pod->object.uid, size));
    return instance;
}

/* A used pod may well end with its work, so only the others count as failures. */
static void note_failure(struct instance *instance)
{
    const struct pod *pod = instance->pod;
    if (!instance->group || instance->used || instance->retiring || pod->object.deleting)
        return;
    struct group_history *history = &instance->group->history;
    history->failures++;
    history->failed_at = clock_monotonic();
    if (pod->problem.reason)
        problem_set(&history->failure, pod->problem.reason, pod->problem.message);
    else
        problem_set(&history->failure, "PodFailed", "the pod ended by itself");
}

static void observe(struct instance *instance, const struct pod *pod)
{
    const struct pod *before = instance->pod;
    bool health_changed = before && (before->ready != pod->ready || before->restarts != pod->restarts ||
                                     before->object.deleting != pod->object.deleting || instance->missing);
    bool has_stopped = pod->stopped && !(before && before->stopped);
    instance->pod = object_retain(pod);
    object_release(before);
    instance->missing = false;
    instance->used |= pod->ledger.used;
    /* Nobody knows who is on a pod whose claims cannot be read, so it takes no one else. */
    instance->retiring |= pod->ledger.state == INSTANCE_DRAINING || pod->object.error;
    join_owner(instance);
    if (has_stopped)
        note_failure(instance);
    bindings_observe(instance);
    instance_refresh(instance);
    if (health_changed)
        bindings_notify(instance);
}

void instance_on_pod(void *context, const void *before, const void *after)
{
    struct fleet *fleet = context;
    const struct pod *pod = after ? after : before;
    struct instance *instance = fleet_instance(fleet, pod->object.uid);
    if (after) {
        observe(instance ? instance : instance_new(fleet, pod), pod);
    } else if (instance) {
        instance->missing = true;
        instance_refresh(instance);
    }
}

void instance_forget(struct instance *instance)
{
    struct fleet *fleet = instance->fleet;
    bindings_drop(instance);
    fleet_notify(fleet, instance_gone, instance);
    instance_io_free(instance);
    reconciler_forget(fleet->reconciler, instance->uid);
    list_remove(&instance->draining_node);
    leave_group(instance);
    map_remove(&fleet->instances, &instance->node);
    object_release(instance->pod);
    free(instance);
}

void instance_set_slots(struct instance *instance, int count)
{
    if (instance->task_slots == count)
        return;
    instance->task_slots = count;
    instance->used |= count > 0;
    instance_refresh(instance);
}

int instance_granted_slots(const struct instance *instance)
{
    int recorded = MIN(instance->pod->ledger.task_slots, instance->slots_sent);
    return MIN(instance->task_slots, recorded);
}

void instance_pin(struct instance *instance)
{
    instance->pins++;
}

void instance_unpin(struct instance *instance)
{
    if (--instance->pins == 0 && instance->retiring)
        reconciler_enqueue(instance->fleet->reconciler, instance->uid);
}

void instance_retire(struct instance *instance)
{
    instance->retiring = true;
    instance_refresh(instance);
}

void instance_discard(struct instance *instance)
{
    instance->discarding = true;
    instance_retire(instance);
}
