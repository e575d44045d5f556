/* G5: a key closes as idle no sooner than idleTimeout after its app's last work for it, and gets none afterwards. */
#include "test/sim/history/check.h"

/* An app hears of the end of a request a moment after the gateway has. */
#define TRAVEL 20

struct activity {
    struct list_node node;
    const struct work *work;
};

struct binding {
    struct map_node node;
    struct list activities;
    instant closed_at;
};

struct idle_check {
    struct check check;
    struct table bindings;
};

static struct binding *binding_of(struct check *check, const char *key, int64_t epoch)
{
    return table_at(&container_of(check, struct idle_check, check)->bindings, "%lld %s", (long long)epoch, key);
}

/* The edge in G5: a gateway goes on with the old idleTimeout, or a new leader cuts its time to record short. */
static bool may_have_missed_lowering(const struct check *check, const struct work *work, instant last, duration idle)
{
    const struct world *world = check->world;
    instant lowered_at = work->pod->pool->idle_lowered_at;
    return (lowered_at && troubled_on(world, KIND(SILENT_WATCH), host_name(work->sender), "pools", last - idle)) ||
           (lowered_at >= last - MINUTE && troubled(world, KINDS_CONTROL, NULL, last - MINUTE));
}

/* The edges in G5: activity is lost with the process or the API server that was to record it. */
static bool may_be_unrecorded(const struct check *check, const struct work *work, instant last, duration idle)
{
    const struct world *world = check->world;
    /* The app may work on after Berth has lost the connection, or given up on the call. */
    if (troubled(world, KIND(LOST_NODE) | KIND(CUT_CONNECTION), work->pod->name, work->sent_at))
        return true;
    if (work->kind != WORK_REQUEST)
        return troubled(world, KINDS_CONTROL | KINDS_CALL | KIND(TASK_DELETION) | KIND(CYCLE_DELETION), NULL,
                        MIN(work->sent_at, last - idle));
    return troubled_on(world, KINDS_CONTROL & ~(KIND(SIGTERM) | KIND(COMPACTION)), host_name(work->sender),
                       "keyedresources", last - idle) ||
           may_have_missed_lowering(check, work, last, idle);
}

static void changed(struct check *check, const struct api_change *change, const struct api_object *object)
{
    if (stored_is(object, "activityrecords") && !change->before)
        tally(check->world, BATCHES);
    if (!stored_is(object, "keyedresources") || !stored_phase_is(change->before, "Ready") ||
        !text_equal(stored_condition(change->after, "Ready", "reason"), "Idle"))
        return;
    struct world *world = check->world;
    const char *pool = stored_text(object, "spec", "pool");
    AUTO_FREE char *key = stored_pool_and_key(object);
    struct binding *binding = binding_of(check, key, stored_number(change->before, "status", "epoch"));
    duration idle = records_limits_for(check->records, records_pool(check->records, pool), change).idle_timeout;
    binding->closed_at = world->now;
    tally(world, IDLE_CLOSES);
    list_for_each(activity, &binding->activities, struct activity, node) {
        const struct work *work = activity->work;
        instant last = work->left_at ? work->left_at : world->now;
        if (world->now + records_skew(check->records) + TRAVEL < last + idle &&
            !may_be_unrecorded(check, work, last, idle))
            violate(world, "G5", "%s closes as idle %s after the work %d, with an idleTimeout of %s", key,
                    duration_format(world->now - last).text, work->script.id, duration_format(idle).text);
    }
}

static void began(struct check *check, const struct work *work)
{
    if (!work->key || work->kind < WORK_TASK)
        return;
    struct world *world = check->world;
    struct binding *binding = binding_of(check, work->key, work->epoch);
    struct activity *activity = world_new(world, struct activity);
    activity->work = work;
    list_append(&binding->activities, &activity->node);
    /* A gateway that has not seen a lower idleTimeout trusts the old record for too long. */
    bool misled = troubled(world, KIND(POOL_EDIT), work->pod->pool->node.key, 0) &&
                  troubled(world, KINDS_CONTROL, NULL, binding->closed_at - MINUTE);
    if (binding->closed_at && work->sent_at > binding->closed_at && work->kind == WORK_REQUEST && !misled &&
        !troubled(world, KIND(FREEZE) | KIND(LOST_NODE), host_name(work->sender), binding->closed_at))
        violate(world, "G5", "the request %d is sent to %s after it has closed", work->script.id, work->key);
}

struct check *idle_check_new(struct records *records)
{
    struct idle_check *check = world_new(records->world, struct idle_check);
    check->check = (struct check){.changed = changed, .began = began};
    table_init(&check->bindings, records->world, sizeof(struct binding));
    return &check->check;
}
