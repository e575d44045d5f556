#include "base/text.h"
#include "controller/fleet/internal.h"

#include <limits.h>

static const struct pool *pool_of(const struct instance *instance)
{
    return instance->group ? instance->group->pool : NULL;
}

bool instance_ready(const struct instance *instance)
{
    const struct pod *pod = instance->pod;
    bool probed = pod->awaits_probe && instance->probed == pod->readiness_changed_at;
    return !instance->missing && !instance->app_stopped && (pod->ready || probed);
}

static bool is_superseded(const struct instance *instance)
{
    return instance->age == AGE_OLD && group_proven(instance->group);
}

static bool is_usable(const struct instance *instance)
{
    return pool_of(instance) && !instance->group->deleted && instance->standing < STANDING_DRAINING &&
           instance_ready(instance) && !instance->cordoned_since && !instance->resting && !instance->failing;
}

bool instance_takes_work(const struct instance *instance)
{
    return is_usable(instance) && !is_superseded(instance);
}

bool instance_is_copy(const struct instance *instance)
{
    const struct group *named = instance->group ? NULL : fleet_group(instance->fleet, instance->pod->pool_key);
    return named && pod_is_copy(instance->pod, named->pool);
}

struct cause *instance_describe_trouble(const struct instance *instance)
{
    const struct pod *pod = instance->pod;
    struct cause cause = {"InstanceFailing", "it fails calls that succeed on other instances"};
    if (pod->problem)
        cause = *pod->problem;
    else if (instance->refusal)
        cause = (struct cause){REASON_POD_UPDATE_REFUSED, instance->refusal};
    AUTO_FREE char *message = text_format("pod %s: %s", pod->object.name, cause.message);
    return cause_new(cause.reason, message);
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

/* Whether or not it takes work. */
static int room_of(const struct instance *instance)
{
    const struct pool *pool = pool_of(instance);
    if (!pool || (instance->used && !pool->reuse) || instance->claims_size >= LEDGER_CLAIMS_LIMIT)
        return 0;
    int load_limit = pool->scaling.max_instance_load;
    if (pool->keys.present && load_limit && instance->in_flight > load_limit)
        return 0;
    return MAX(instance_capacity(instance) - instance_tenants(instance), 0);
}

/* Whether it has nothing left to do: it is spent (G2), or only its tenants kept it from being replaced. */
static bool is_finished(const struct instance *instance)
{
    const struct pool *pool = pool_of(instance);
    /* A parked key can neither use a failing instance nor leave it, so it does not wait for its neighbours. */
    if (pool && instance->parked && instance->failing)
        return true;
    if (!pool || instance_tenants(instance) > instance->parked)
        return false;
    if (instance->parked || instance->failing || (instance->pod->ledger.used && !pool->reuse))
        return true;
    /* One that serves requests goes only when the pool has made up for it. */
    if (pool_serves_requests(pool) && instance_ready(instance))
        return false;
    return instance->cordoned_since || (instance->standing == STANDING_BUSY && is_superseded(instance));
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

static void set_heap(struct instance *instance, struct heap *heap)
{
    if (instance->heap && instance->heap != heap)
        heap_remove(instance->heap, &instance->open_node);
    if ((instance->heap = heap))
        heap_put(heap, &instance->open_node);
}

static void count_room(struct instance *instance, int open, int closed)
{
    instance->group->room += open - instance->counted_room;
    instance->group->closed_room += closed - instance->counted_closed_room;
    instance->counted_room = open;
    instance->counted_closed_room = closed;
}

/*
 * After a failed `construct`, the next key settles whether the instance is at fault. That key loses little, because a
 * failed first try goes elsewhere at once. But that is not so where a key could not leave again.
 */
static enum rank rank_of(const struct instance *instance)
{
    if (!instance->reliability.failures || !pool_of(instance) || !pool_of(instance)->keys.present)
        return RANK_USUAL;
    list_for_each(binding, &instance->bindings, struct binding, instance_node) {
        if (binding->close_failed || binding->unsettled)
            return RANK_LAST;
    }
    return RANK_FIRST;
}

static void file_in_group(struct instance *instance)
{
    struct group *group = instance->group;
    bool active = instance->standing < STANDING_DRAINING;
    bool has_keys = group->pool && group->pool->keys.present;
    set_member(&group->instances[instance->age][instance->standing], &instance->standing_node, true);
    set_member(&group->serving, &instance->serving_node, active && instance_ready(instance));
    set_member(&group->troubled, &instance->troubled_node,
               active && (instance->pod->problem || instance->refusal || instance->failing));
    set_member(&group->doubted, &instance->doubted_node, active && instance->doubted);
    set_member(&group->evacuating, &instance->evacuating_node,
               instance->standing == STANDING_FREE && instance->cordoned_since);

    int room = room_of(instance);
    int busy_room = instance->standing == STANDING_BUSY ? room : 0;
    bool open = instance_takes_work(instance);
    /* A rest or a moment of unreadiness passes by itself. */
    bool closed = is_superseded(instance) || instance->cordoned_since || instance->failing;
    count_room(instance, open ? busy_room : 0, closed ? busy_room : 0);
    instance->rank = rank_of(instance);
    set_heap(instance, open && room                                   ? &group->open
                       : has_keys && busy_room && is_usable(instance) ? &group->reserve
                                                                      : NULL);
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
        instance_note_started(instance);
    }
    if (instance_ready(instance))
        instance->unready_since = 0;
    else if (instance->was_ready && !instance->unready_since)
        instance->unready_since = clock_monotonic(instance->fleet->runtime->process);
    if (instance->was_ready || !instance_ready(instance))
        return;
    instance->was_ready = true;
    instance->ready_at = clock_monotonic(instance->fleet->runtime->process);
    duration took = instance->ready_at - instance->seen_at;
    duration smoothed = group->history.start_time;
    group->history.start_time = smoothed ? (3 * smoothed + took) / 4 : took;
    group->history.readied += instance->age == AGE_CURRENT;
}

/* A pod stays Running while any container runs, so an app that has ended for good must be looked for. */
static void follow_app(struct instance *instance, const struct pool *pool)
{
    const struct pod *pod = instance->pod;
    struct app_census app = pool ? app_census(pod, pool) : (struct app_census){0};
    instance->app_stopped = app.stopped > 0;
    if (!app.ended || pod->stopped || pod->object.deleting || instance->discarding)
        return;
    instance_note_end(instance, "ContainerExited", "the app has ended");
    instance->discarding = instance->retiring = true;
}

static void follow_node(struct instance *instance)
{
    instance->cordoned_since = nodes_cordoned_since(instance);
    /* A template that tolerates the cordon must not be started there again and again without a pause. */
    if (instance->cordoned_since && !instance->was_ready)
        instance_note_end(instance, "NodeCordoned", "the pod was placed on a node that is cordoned or being removed");
}

void instance_refresh(struct instance *instance)
{
    struct fleet *fleet = instance->fleet;
    struct group *group = instance->group;
    const struct pool *pool = pool_of(instance);
    enum standing before = instance->standing;
    instance->age = pool && !text_equal(instance->pod->revision, pool->revision) ? AGE_OLD : AGE_CURRENT;
    follow_app(instance, pool);
    follow_node(instance);
    failures_update(instance);
    instance->retiring |= is_finished(instance);
    instance->standing = standing_of(instance);
    set_member(&fleet->draining, &instance->draining_node,
               instance->standing == STANDING_DRAINING ||
                   (instance->pod->object.deleting && instance->bindings.length));
    set_member(&fleet->strays, &instance->stray_node, !group);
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
    list_remove(&instance->doubted_node);
    list_remove(&instance->evacuating_node);
    set_heap(instance, NULL);
    count_room(instance, 0, 0);
    instance->reliability = (struct reliability){0};
    group->instance_count--;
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
    instance->seen_at = clock_monotonic(fleet->runtime->process);
    instance->task_slots = pod->ledger.task_slots;
    instance->slots_sent = INT_MAX;
    instance->probed = pod->ledger.probed;
    instance->cordoned_since = pod->ledger.cordoned_since;
    if (pod->ready || pod->ledger.state != INSTANCE_STARTING)
        failures_inherit(instance);
    map_insert(&fleet->instances, &instance->node, memcpy(instance->uid, pod->object.uid, size));
    return instance;
}

static bool health_differs(const struct instance *instance, const struct pod *pod)
{
    const struct pod *before = instance->pod;
    const struct pool *pool = pool_of(instance);
    return before->ready != pod->ready || before->running != pod->running || before->restarts != pod->restarts ||
           pod_is_leaving(before) != pod_is_leaving(pod) || before->deleted_at != pod->deleted_at ||
           before->grace_seconds != pod->grace_seconds || instance->missing ||
           !text_equal(before->owner_uid, pod->owner_uid) || (pool && app_differs(before, pod, pool));
}

static void observe(struct instance *instance, const struct pod *pod)
{
    const struct pod *before = instance->pod;
    bool health_changed = before && health_differs(instance, pod);
    bool has_stopped = pod->stopped && !(before && before->stopped);
    if (pod_is_leaving(pod) && !instance->leaving_version)
        instance->leaving_version = text_copy(pod->object.version);
    instance->pod = object_retain(pod);
    object_release(before);
    instance->missing = false;
    instance->used |= pod->ledger.used;
    /* Nobody knows who is on a pod whose claims cannot be read, so it takes no one else. */
    instance->retiring |= pod->ledger.state == INSTANCE_DRAINING || pod->object.error;
    join_owner(instance);
    if (has_stopped)
        instance_note_end(instance, "PodFailed", "the pod ended by itself");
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

void instances_review_strays(struct group *group)
{
    list_for_each(instance, &group->fleet->strays, struct instance, stray_node) {
        if (!text_equal(instance->pod->pool_key, group->key))
            continue;
        join_owner(instance);
        instance_refresh(instance);
        bindings_notify(instance);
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
    list_remove(&instance->stray_node);
    leave_group(instance);
    map_remove(&fleet->instances, &instance->node);
    object_release(instance->pod);
    free(instance->leaving_version);
    free(instance->refusal);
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
