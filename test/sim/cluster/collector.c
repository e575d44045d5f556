#include "test/sim/cluster/collector.h"

#include "base/text.h"
#include "test/sim/core/host.h"
#include "test/sim/core/store.h"

struct collector {
    struct api_observer observer;
    struct world *world;
    bool has_work; /* a Pool has been deleted */
    bool due;
};

static const char *const dependents[] = {"pods", "keyedresources", "networkpolicies", "poddisruptionbudgets",
                                         "controllerrevisions"};

static bool has_lost_its_owner(const struct world *world, const struct api_object *object)
{
    const cJSON *owner = stored_owner(object);
    if (!owner)
        return false;
    const struct api_object *pool =
        api_server_get(world->api, "pools", object->namespace, json_string(json_at(owner, "name"), ""));
    return !pool || stored_deleting(pool) || !text_equal(pool->uid, stored_owner_uid(object));
}

static bool is_blocked(const struct world *world, const struct api_object *pool)
{
    for (size_t i = 0; i < ARRAY_LENGTH(dependents); i++) {
        AUTO_SNAPSHOT struct snapshot all = store_list(world, dependents[i]);
        snapshot_for_each(object, all) {
            if (json_is_true(json_at(stored_owner(object), "blockOwnerDeletion")) &&
                text_equal(stored_owner_uid(object), pool->uid))
                return true;
        }
    }
    return false;
}

static void sweep(void *context)
{
    struct collector *collector = context;
    struct world *world = collector->world;
    collector->due = false;
    for (size_t i = 0; i < ARRAY_LENGTH(dependents); i++) {
        AUTO_SNAPSHOT struct snapshot all = store_list(world, dependents[i]);
        snapshot_for_each(object, all) {
            if (!stored_deleting(object) && has_lost_its_owner(world, object))
                store_delete(world, object, "");
        }
    }
    AUTO_SNAPSHOT struct snapshot pools = store_list(world, "pools");
    snapshot_for_each(pool, pools) {
        if (stored_deleting(pool) && !is_blocked(world, pool))
            store_send(world, "PATCH", "pools", pool->namespace, pool->name, "{'metadata':{'finalizers':null}}");
    }
}

static void on_change(struct api_observer *observer, const struct api_change *change)
{
    struct collector *collector = container_of(observer, struct collector, observer);
    const struct api_object *object = api_change_object(change);
    bool pool_goes = stored_is(object, "pools") && (!change->after || stored_deleting(object));
    collector->has_work |= pool_goes;
    if (!collector->has_work || collector->due || !(pool_goes || has_lost_its_owner(collector->world, object)))
        return;
    collector->due = true;
    later(collector->world->host, roll_low(collector->world, 20, 5 * SECOND), sweep, collector);
}

void collector_start(struct world *world)
{
    struct collector *collector = world_new(world, struct collector);
    *collector = (struct collector){{.changed = on_change}, world};
    api_server_observe(world->api, &collector->observer);
}
