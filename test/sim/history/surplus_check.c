/* G3: no pool has more pods than it may, and no pod more keys or Tasks. */
#include "test/sim/history/check.h"

/* One process can lose the Lease and win it again in little more than this. */
#define LEAST_TERM_GAP SECOND

struct arrival {
    struct map_node node;
    bool late;
};

struct surplus_check {
    struct check check;
    struct table arrivals;
};

static struct arrival *arrival_of(struct check *check, const struct api_object *pod)
{
    return table_at(&container_of(check, struct surplus_check, check)->arrivals, "%s", pod->uid);
}

static void pod_created(struct check *check, const struct api_change *change)
{
    struct world *world = check->world;
    const struct api_object *created = change->after;
    const struct author *author = change->author;
    /* The edge in G3: the leader could not count a create that was on its way when its term began. */
    bool term_may_be_new =
        world->now > author->sent_at + LEAST_TERM_GAP &&
        troubled_on(world, KINDS_CONTROL, host_name(author->host), "leases", author->sent_at - 10 * SECOND);
    if (author->host != check->records->leader || term_may_be_new) {
        arrival_of(check, created)->late = true;
        return;
    }
    const struct pool_record *pool = records_pod(check->records, created->uid)->pool;
    AUTO_SNAPSHOT struct snapshot pods = store_list(world, "pods");
    int64_t count = 0;
    instant oldest = world->now;
    bool rolling = false;
    snapshot_for_each(object, pods) {
        const struct pod_record *pod = records_pod(check->records, object->uid);
        if (!text_equal(stored_owner_uid(object), stored_owner_uid(created)) || pod->deleted_at ||
            arrival_of(check, object)->late || stored_finished(object))
            continue;
        count++;
        oldest = MIN(oldest, pod->created_at);
        rolling |= pod->outdated_at != 0;
    }
    bool replacing = troubled(world, KIND(DRAIN) | KIND(LOST_NODE) | KINDS_CALL, NULL, oldest);
    int64_t allowed = records_limits_for(check->records, pool, change).max_instances + (rolling ? 2 : replacing);
    if (count > allowed)
        violate(world, "G3", "%s makes %d pods in a pool that may have %d", created->name, (int)count, (int)allowed);
}

static void check_room(struct check *check, const struct api_object *object, const char *phase, const char *section)
{
    const struct pod_record *pod = records_pod(check->records, stored_text(object, "status", "instanceUID"));
    int64_t room = json_integer(pool_spec(pod->pool, section, "perInstance"), 1);
    if ((int64_t)records_count_on(check->records, pod, object->kind->plural, phase) > room)
        violate(check->world, "G3", "%s overfills %s, which has room for %d", object->name, pod->name, (int)room);
}

static void changed(struct check *check, const struct api_change *change, const struct api_object *object)
{
    if (stored_is(object, "pods") && !change->before)
        pod_created(check, change);
    else if (stored_is(object, "keyedresources") && stored_phase_is(object, "Ready") &&
             !stored_phase_is(change->before, "Ready"))
        check_room(check, object, "Ready", "keys");
    else if (stored_is(object, "tasks") && stored_phase_is(object, "Running") &&
             !stored_phase_is(change->before, "Running") &&
             ((const struct author *)change->author)->host == check->records->leader)
        check_room(check, object, "Running", "tasks");
}

struct check *surplus_check_new(struct records *records)
{
    struct surplus_check *check = world_new(records->world, struct surplus_check);
    check->check.changed = changed;
    table_init(&check->arrivals, records->world, sizeof(struct arrival));
    return &check->check;
}
