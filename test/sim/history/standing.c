#include "test/sim/history/standing.h"

#include "base/text.h"
#include "test/sim/core/host.h"
#include "test/sim/core/trouble.h"

#define PATROL_PAUSE (2 * SECOND)
#define SILENCE_LIMIT (4 * SECOND)

static void check_explained(struct world *world, const struct api_object *resource)
{
    instant created_at = json_time(json_at(resource->metadata, "creationTimestamp"));
    if (world_wall(world) > created_at + SILENCE_LIMIT && !*stored_condition(resource, "Ready", "reason"))
        violate(world, "G9", "%s waits and does not say why", resource->name);
}

static void patrol(void *context)
{
    struct records *records = context;
    struct world *world = records->world;
    later(world->host, PATROL_PAUSE, patrol, records);
    if (troubled(world, KINDS_CONTROL | KIND(FLOOD), NULL, world->now - MINUTE))
        return;
    AUTO_SNAPSHOT struct snapshot resources = store_list(world, "keyedresources");
    snapshot_for_each(resource, resources)
        check_explained(world, resource);
}

void standing_patrol(struct records *records)
{
    later(records->world->host, PATROL_PAUSE, patrol, records);
}

const char *standing_unfinished_task(const struct records *records)
{
    AUTO_SNAPSHOT struct snapshot tasks = store_list(records->world, "tasks");
    snapshot_for_each(task, tasks) {
        if (!stored_finished(task))
            return task->name;
    }
    return NULL;
}

/* NULL for a spare of the current template. */
static const char *find_blemish(const struct pod_record *pod)
{
    const cJSON *annotations = json_at(pod->object->metadata, "annotations");
    const char *revision = json_string(json_at(pod->object->labels, "berth.dev/revision"), "");
    if (pod->pool->created_at > pod->created_at)
        return "its Pool is gone";
    if (json_at(annotations, "berth.dev/claims") || json_at(annotations, "berth.dev/task-slots") ||
        json_at(annotations, "berth.dev/attempts") || json_at(pod->object->labels, "berth.dev/protected"))
        return "it is marked as having a key or a Task";
    if (json_at(annotations, "berth.dev/used") && !json_is_true(pool_spec(pod->pool, "reuse")))
        return "it is used up";
    if (!text_equal(json_string(json_at(pod->object->labels, "berth.dev/state"), ""), "idle") || !pod->life)
        return "it is not idle and running";
    return text_equal(revision, stored_text(pod->pool->object, "status", "revision")) ? NULL
                                                                                      : "it is of an old revision";
}

static bool pool_is_tidy(struct records *records, const struct pool_record *pool, const struct snapshot *pods,
                         struct error *obstacle)
{
    int64_t count = 0;
    snapshot_for_each(object, *pods)
        count += records_pod(records, object->uid)->pool == pool;
    int64_t wanted = MAX(json_integer(pool_spec(pool, "scaling", "minInstances"), 0),
                         json_integer(pool_spec(pool, "scaling", "warm", "min"), 0));
    wanted = MIN(wanted, json_integer(pool_spec(pool, "scaling", "maxInstances"), 0));
    if (count != wanted || stored_number(pool->object, "status", "instances") != wanted)
        return error_set(obstacle, "%s has %d pods, reports %d and should have %d", pool->node.key, (int)count,
                         (int)stored_number(pool->object, "status", "instances"), (int)wanted);
    return text_equal(stored_condition(pool->object, "Ready", "status"), "True") ||
           error_set(obstacle, "%s is not ready: %s", pool->node.key,
                     stored_condition(pool->object, "Ready", "message"));
}

static bool volumes_are_tidy(struct records *records, struct error *obstacle)
{
    struct world *world = records->world;
    AUTO_SNAPSHOT struct snapshot claims = store_list(world, CLAIMS);
    snapshot_for_each(claim, claims) {
        const struct pool_record *pool = records_pool(records, stored_pool_label(claim));
        if (!*stored_key_hash(claim) && !api_server_get(world->api, "pods", claim->namespace, claim->name))
            return error_set(obstacle, "the spare's claim %s is left over", claim->name);
        const struct sandbox_record *sandbox = records_volume(records, claim->uid)->sandbox;
        if (sandbox && sandbox->ended && !sandbox->disowned)
            return error_set(obstacle, "the claim %s has outlived its sandbox %s", claim->name, sandbox->id);
        if (*stored_key_hash(claim) && pool_spec(pool, "keys", "volume", "retainFor"))
            return error_set(obstacle, "the claim %s has outlived its retainFor", claim->name);
    }
    return true;
}

bool standing_is_tidy(struct records *records, size_t gateways, struct error *obstacle)
{
    struct world *world = records->world;
    AUTO_SNAPSHOT struct snapshot resources = store_list(world, "keyedresources");
    snapshot_for_each(resource, resources) {
        const cJSON *state = stored_at(resource, "spec", "sandbox", "state");
        const struct volume_record *volume = state ? records_sandbox_of(records, resource)->volume : NULL;
        bool stays = state ? json_is(state, "Paused") && volume && !volume->deleted_at
                           : json_is(stored_at(resource, "spec", "whenIdle"), "Release");
        if (!stored_phase_is(resource, "Released") || !stays)
            return error_set(obstacle, "the key %s is left over", resource->name);
    }
    AUTO_SNAPSHOT struct snapshot tasks = store_list(world, "tasks");
    if (tasks.count)
        return error_set(obstacle, "the Task %s has outlived its ttlAfterFinished", tasks.objects[0]->name);
    AUTO_SNAPSHOT struct snapshot pods = store_list(world, "pods");
    snapshot_for_each(object, pods) {
        const char *blemish = find_blemish(records_pod(records, object->uid));
        if (blemish)
            return error_set(obstacle, "the pod %s is left over: %s", object->name, blemish);
    }
    map_for_each(pool, &records->pools.map, struct pool_record, node) {
        if (!pool_is_tidy(records, pool, &pods, obstacle))
            return false;
    }
    if (!volumes_are_tidy(records, obstacle))
        return false;
    AUTO_SNAPSHOT struct snapshot batches = store_list(world, "activityrecords");
    if (batches.count)
        return error_set(obstacle, "the ActivityRecord %s is left over", batches.objects[0]->name);
    AUTO_SNAPSHOT struct snapshot reports = store_list(world, "gatewayreports");
    return reports.count == gateways || error_set(obstacle, "%zu gateways have %zu reports", gateways, reports.count);
}
