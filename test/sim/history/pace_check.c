/* G8: no key is created again and again without a pause. */
#include "test/sim/history/check.h"

/* A key that is created more often than this has no pause between its tries. */
#define CREATE_LIMIT 60
#define CREATE_WINDOW (10 * SECOND)

struct creations {
    struct map_node node;
    instant since;
    int count;
};

struct pace_check {
    struct check check;
    struct table creations;
};

static void changed(struct check *check, const struct api_change *change, const struct api_object *object)
{
    if (!stored_is(object, "keyedresources") || change->before)
        return;
    struct creations *creations =
        table_at(&container_of(check, struct pace_check, check)->creations, "%s", object->key);
    if (check->world->now >= creations->since + CREATE_WINDOW)
        *creations = (struct creations){creations->node, check->world->now};
    if (++creations->count > CREATE_LIMIT)
        violate(check->world, "G8", "%s is created again and again without a pause", object->name);
}

struct check *pace_check_new(struct records *records)
{
    struct pace_check *check = world_new(records->world, struct pace_check);
    check->check.changed = changed;
    table_init(&check->creations, records->world, sizeof(struct creations));
    return &check->check;
}
