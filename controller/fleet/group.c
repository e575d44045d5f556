#include "base/text.h"
#include "controller/fleet/gateways.h"
#include "controller/fleet/internal.h"

/* Gateways record their keys' activity as soon as they see a shorter idleTimeout. This is the time that they get. */
#define LONGEST_IDLE_GRACE MINUTE

/* Packing keys tightly lets the other instances empty. Among equals the oldest goes first, so spares stay fresh. */
static bool picked_before(const struct heap_node *a, const struct heap_node *b)
{
    const struct instance *first = container_of(a, struct instance, open_node);
    const struct instance *second = container_of(b, struct instance, open_node);
    if (first->rank != second->rank)
        return first->rank < second->rank;
    if (instance_tenants(first) != instance_tenants(second))
        return instance_tenants(first) > instance_tenants(second);
    return first->seen_at < second->seen_at;
}

static struct group *group_new(struct fleet *fleet, const struct pool *pool)
{
    struct group *group = memory_new(struct group);
    *group = (struct group){
        .fleet = fleet,
        .uid = text_copy(pool->object.uid),
        .key = text_copy(pool->object.key),
        .open.before = picked_before,
        .reserve.before = picked_before,
        /* When it last worked is not stored, so a new term errs on the side of keeping its last instance. */
        .worked_at = clock_monotonic(fleet->runtime->process),
    };
    memcpy(group->ready_revision, pool->status.ready_revision, REVISION_SIZE);
    map_insert(&fleet->groups, &group->node, group->uid);
    map_insert(&fleet->groups_by_name, &group->name_node, group->key);
    if (fleet->gateways)
        gateways_add_group(fleet->gateways, group);
    return group;
}

static void refresh_instances(struct group *group)
{
    /* Refreshing moves an instance between the lists, so they are copied first. */
    AUTO_FREE struct instance **instances = memory_new_array(struct instance *, group->instance_count);
    size_t count = 0;
    for (int age = 0; age < AGE_COUNT; age++) {
        for (int standing = 0; standing < STANDING_COUNT; standing++) {
            list_for_each(instance, &group->instances[age][standing], struct instance, standing_node)
                instances[count++] = instance;
        }
    }
    for (size_t i = 0; i < count; i++) {
        instance_refresh(instances[i]);
        bindings_notify(instances[i]);
    }
}

void group_prove(struct group *group)
{
    memcpy(group->ready_revision, group->pool->revision, REVISION_SIZE);
    refresh_instances(group);
}

static void mark_deleted(struct group *group)
{
    group->deleted = true;
    map_remove(&group->fleet->groups_by_name, &group->name_node);
    refresh_instances(group);
    fleet_notify(group->fleet, group_changed, group);
    group_collect(group);
}

static void update(struct group *group, const struct pool *pool)
{
    const struct pool *old = group->pool;
    bool changed = !old || old->object.generation != pool->object.generation;
    /* An edit that no leader has seen may have been the same. */
    int64_t observed = pool->status.observed_generation;
    if (old ? pool->keys.idle_timeout < old->keys.idle_timeout : observed && observed != pool->object.generation)
        group->idle_grace_until =
            clock_wall(group->fleet->runtime->process) + MIN(pool->keys.idle_timeout, LONGEST_IDLE_GRACE);
    group->pool = object_retain(pool);
    object_release(old);
    if (!changed)
        return;
    if (pool->disruption.present)
        nodes_watch(group->fleet);
    instances_review_strays(group);
    refresh_instances(group);
    fleet_notify(group->fleet, group_changed, group);
}

void group_restore(struct fleet *fleet, const struct pool *pool)
{
    struct group *group = group_new(fleet, pool);
    if (!pool->object.error)
        update(group, pool);
}

void group_on_pool(void *context, const void *before, const void *after)
{
    struct fleet *fleet = context;
    const struct pool *pool = after ? after : before;
    struct group *group = map_get(&fleet->groups_by_name, pool->object.key, struct group, name_node);
    if (!after || pool->object.deleting) {
        if (group)
            mark_deleted(group);
    } else if (!group) {
        group_restore(fleet, pool);
    } else if (!pool->object.error) {
        update(group, pool);
    }
}

void group_collect(struct group *group)
{
    if (group->deleted && !group->instance_count)
        group_free(group);
}

void group_free(struct group *group)
{
    struct fleet *fleet = group->fleet;
    fleet_notify(fleet, group_gone, group);
    map_remove(&fleet->groups, &group->node);
    if (!group->deleted)
        map_remove(&fleet->groups_by_name, &group->name_node);
    object_release(group->pool);
    free(group->obstacle);
    for (int age = 0; age < AGE_COUNT; age++)
        free(group->history.starts[age].failure);
    free(group->uid);
    free(group->key);
    free(group);
}

struct instance *group_pick(const struct group *group)
{
    return heap_first(group->overflowing && !group->open.count ? &group->reserve : &group->open, struct instance,
                      open_node);
}

struct instance *group_pick_other(const struct group *group, const char *failed_on)
{
    struct instance *suspect = NULL;
    /* The heap's array is close enough to its order, and few instances have failed. */
    for (size_t i = 0; i < group->open.count; i++) {
        struct instance *instance = container_of(group->open.nodes[i], struct instance, open_node);
        if (text_equal(instance->uid, failed_on))
            continue;
        if (!instance_is_suspect(instance))
            return instance;
        suspect = suspect ? suspect : instance;
    }
    return suspect;
}

void group_set_overflowing(struct group *group, bool overflowing)
{
    if (group->overflowing == overflowing)
        return;
    group->overflowing = overflowing;
    if (group->reserve.count)
        group_stir(group);
}

bool group_proven(const struct group *group)
{
    return group->pool && text_equal(group->ready_revision, group->pool->revision);
}

void group_stir(struct group *group)
{
    fleet_notify(group->fleet, group_stirred, group);
}

void group_set_demand(struct group *group, enum demand_kind kind, int count)
{
    if (group->demand[kind] == count)
        return;
    group->demand[kind] = count;
    group_note_work(group);
    group_stir(group);
}

void group_set_obstacle(struct group *group, const struct cause *obstacle)
{
    if (cause_equal(group->obstacle, obstacle))
        return;
    cause_replace(&group->obstacle, obstacle);
    fleet_notify(group->fleet, obstacle_changed, group);
}

void group_note_work(struct group *group)
{
    group->worked_at = clock_monotonic(group->fleet->runtime->process);
}
