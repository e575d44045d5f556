#include "test/sim/history/records.h"

#include "base/text.h"
#include "test/sim/core/host.h"
#include "test/sim/core/trouble.h"

/* Without a fault, an edit reaches a process, and a write leaves it, within this. */
#define EDIT_TRAVELS SECOND

struct past_limits {
    struct list_node node;
    struct pool_limits limits;
    instant until;
};

static void release_objects(void *context)
{
    struct records *records = context;
    map_for_each(pool, &records->pools.map, struct pool_record, node)
        api_object_release(pool->object);
    map_for_each(pod, &records->pods.map, struct pod_record, node)
        api_object_release(pod->object);
    map_for_each(volume, &records->volumes.map, struct volume_record, node)
        api_object_release(volume->object);
}

void records_init(struct records *records, struct world *world)
{
    records->world = world;
    table_init(&records->pools, world, sizeof(struct pool_record));
    table_init(&records->pods, world, sizeof(struct pod_record));
    table_init(&records->volumes, world, sizeof(struct volume_record));
    table_init(&records->sandboxes, world, sizeof(struct sandbox_record));
    world_defer(world, release_objects, records);
}

struct pool_record *records_pool(struct records *records, const char *name)
{
    return table_at(&records->pools, "%s", name);
}

struct pod_record *records_pod(struct records *records, const char *uid)
{
    return table_at(&records->pods, "%s", uid);
}

struct volume_record *records_volume(struct records *records, const char *uid)
{
    return table_at(&records->volumes, "%s", uid);
}

struct sandbox_record *records_sandbox(struct records *records, int number)
{
    return table_at(&records->sandboxes, "%d", number);
}

struct sandbox_record *records_sandbox_of(struct records *records, const struct api_object *resource)
{
    return table_at(&records->sandboxes, "%s", stored_text(resource, "spec", "sandbox", "metadata", "number"));
}

static void keep_version(const struct api_object **place, const struct api_object *object)
{
    api_object_retain(object);
    api_object_release(*place);
    *place = object;
}

static void review_room(struct records *records, struct pool_record *pool)
{
    int64_t count = 0;
    bool has_room = false;
    map_for_each(pod, &records->pods.map, struct pod_record, node) {
        count += pod->pool == pool && !pod->deleted_at;
        has_room |= pod->pool == pool && pod->has_room;
    }
    bool full = !has_room && count >= pool->limits.max_instances;
    pool->full_until = full ? NEVER : MIN(pool->full_until, records->world->now);
}

static void note_limits(struct world *world, struct pool_record *pool, const struct api_object *object)
{
    struct pool_limits limits = {stored_duration(object, "spec", "keys", "idleTimeout"),
                                 stored_number(object, "spec", "scaling", "maxInstances")};
    if (pool->object) {
        struct past_limits *past = world_new(world, struct past_limits);
        *past = (struct past_limits){.limits = pool->limits, .until = world->now};
        list_append(&pool->past_limits, &past->node);
    }
    if (limits.idle_timeout < pool->limits.idle_timeout)
        pool->idle_lowered_at = world->now;
    pool->limits = limits;
}

static void pool_changed(struct records *records, const struct api_change *change, const struct api_object *object)
{
    struct pool_record *pool = records_pool(records, object->name);
    if (!change->author)
        note_limits(records->world, pool, object);
    keep_version(&pool->object, object);
    pool->present = change->after && !stored_deleting(object);
    map_for_each(sandbox, &records->sandboxes.map, struct sandbox_record, node) {
        if (sandbox->pool == pool && !pool->present)
            sandbox->disowned = sandbox->gone = true;
    }
    if (!change->before)
        pool->created_at = records->world->now;
    if (!change->author)
        review_room(records, pool);
    if (change->author ||
        cJSON_Compare(stored_at(change->before, "spec", "template"), pool_spec(pool, "template"), true))
        return;
    map_for_each(pod, &records->pods.map, struct pod_record, node) {
        if (pod->pool == pool && !pod->outdated_at)
            pod->outdated_at = records->world->now;
    }
}

static void note_readiness(struct pod_record *pod, bool ready, instant now)
{
    pod->was_ready |= ready || stored_at(pod->object, "metadata", "annotations", "berth.dev/probed");
    if (ready && pod->unready_since)
        pod->longest_unready = MAX(pod->longest_unready, now - pod->unready_since);
    if (ready || !pod->unready_since)
        pod->unready_since = !ready && pod->was_ready ? now : 0;
}

static bool has_place_for_key(const struct pod_record *pod)
{
    if (!pool_spec(pod->pool, "keys"))
        return true;
    if (!json_is_true(pool_spec(pod->pool, "reuse")))
        return !stored_at(pod->object, "metadata", "annotations", "berth.dev/used");
    int64_t places = json_integer(pool_spec(pod->pool, "keys", "perInstance"), 0);
    const char *claims = stored_text(pod->object, "metadata", "annotations", "berth.dev/claims");
    for (; (claims = strstr(claims, "{\"key\"")); claims++)
        places--;
    return places > 0;
}

static void pod_changed(struct records *records, const struct api_change *change, const struct api_object *object)
{
    struct pod_record *pod = records_pod(records, object->uid);
    keep_version(&pod->object, object);
    if (!change->before) {
        pod->pool = records_pool(records, stored_pool_label(object));
        pod->name = world_copy(records->world, object->name);
        pod->created_at = records->world->now;
        const cJSON *wanted = json_at(pool_spec(pod->pool, "template", "spec", "containers")->child, "image");
        if (!cJSON_Compare(json_at(stored_at(object, "spec", "containers")->child, "image"), wanted, true))
            pod->outdated_at = WORLD_BEGINS;
        tally(records->world, PODS);
    }
    if (!pod->volume && *stored_claim_name(object) && *stored_text(object, "spec", "nodeName"))
        pod->volume = records_volume(
            records, api_server_get(records->world->api, CLAIMS, object->namespace, stored_claim_name(object))->uid);
    if (!pod->deleted_at && (!change->after || stored_deleting(object)))
        pod->deleted_at = records->world->now;
    if (!pod->drained_at && stored_draining(object))
        pod->drained_at = json_time(json_at(object->metadata, "annotations", "berth.dev/draining-since")) -
                          world_wall(records->world) + records->world->now;
    bool ready = text_equal(stored_condition(object, "Ready", "status"), "True");
    note_readiness(pod, ready, records->world->now);
    pod->has_room = ready && !pod->deleted_at && !pod->drained_at && has_place_for_key(pod);
    review_room(records, pod->pool);
}

static void volume_changed(struct records *records, const struct api_change *change, const struct api_object *object)
{
    struct volume_record *volume = records_volume(records, object->uid);
    keep_version(&volume->object, object);
    volume->imported |= !change->before && !change->author;
    map_for_each(sandbox, &records->sandboxes.map, struct sandbox_record, node) {
        if (text_equal(stored_text(object, "metadata", "annotations", "berth.dev/key"), sandbox->id)) {
            volume->sandbox = sandbox;
            sandbox->volume = volume;
        }
    }
    if (!stored_deleting(object))
        return;
    if (!volume->deleted_at)
        volume->deleted_at = records->world->now;
    if (*stored_key_hash(object))
        records_pool(records, stored_pool_label(object))->erased_at = records->world->now;
}

static void sandbox_changed(struct records *records, const struct api_change *change, const struct api_object *object)
{
    struct sandbox_record *sandbox = records_sandbox_of(records, object);
    const char *state = stored_text(change->after, "spec", "sandbox", "state");
    bool paused = text_equal(state, "Paused");
    if (!change->before) {
        sandbox->id = world_copy(records->world, stored_text(object, "spec", "key"));
        sandbox->pool = records_pool(records, stored_text(object, "spec", "pool"));
    }
    if (paused && sandbox->paused_until != NEVER)
        sandbox->paused_at = records->world->now;
    sandbox->paused_until = paused ? NEVER : MIN(sandbox->paused_until, records->world->now);
    sandbox->ended |= text_equal(state, "Ended");
    sandbox->disowned |=
        !change->author || !sandbox->pool->present || !text_equal(stored_owner_uid(object), sandbox->pool->object->uid);
    sandbox->gone = sandbox->ended || sandbox->disowned;
}

void records_change(struct records *records, const struct api_change *change)
{
    const struct api_object *object = api_change_object(change);
    const struct author *author = change->author;
    if (stored_is(object, "pools")) {
        pool_changed(records, change, object);
    } else if (stored_is(object, "pods")) {
        pod_changed(records, change, object);
    } else if (stored_is(object, CLAIMS)) {
        volume_changed(records, change, object);
    } else if (stored_is(object, "keyedresources") && stored_at(object, "spec", "sandbox")) {
        sandbox_changed(records, change, object);
    } else if (text_equal(stored_condition(object, "Ready", "reason"), "MaxLifetime")) {
        records_pool(records, stored_text(object, "spec", "pool"))->expired_at = records->world->now;
    } else if (stored_is(object, "leases")) {
        struct host *leader = author && *stored_text(change->after, "spec", "holderIdentity") ? author->host : NULL;
        if (leader && leader != records->leader)
            tally(records->world, LEADERS);
        records->leader = leader;
    }
}

void records_app_began(struct records *records, struct pod_record *pod)
{
    pod->life = ++pod->lives;
    pod->files = NULL;
    pod->began_at = records->world->now;
}

void records_app_stopped(struct records *records, struct pod_record *pod, bool crashed)
{
    pod->life = 0;
    pod->stopped_at = records->world->now;
    if (crashed)
        pod->crashed_at = records->world->now;
}

void records_work_began(struct work *work)
{
    list_append(&work->pod->open, &work->node);
}

void records_work_left(struct records *records, struct work *work)
{
    if (!work->left_at)
        work->left_at = records->world->now;
}

void records_work_ended(struct records *records, struct work *work, bool succeeded)
{
    records_work_left(records, work);
    work->over = true;
    work->succeeded = succeeded;
    list_remove(&work->node);
}

bool records_view_may_be_old(const struct records *records, const struct api_change *change)
{
    const struct author *author = change->author;
    uint64_t kinds = KINDS_API | KIND(FREEZE);
    instant since = author->sent_at - AFTERMATH;
    /* Either the watch is late, or the write is a repeat of an old one. */
    return troubled_on(records->world, kinds, host_name(author->host), "pools", since) ||
           troubled_on(records->world, kinds, host_name(author->host), change->kind->plural, since);
}

struct pool_limits records_limits_for(const struct records *records, const struct pool_record *pool,
                                      const struct api_change *change)
{
    const struct author *author = change->author;
    instant known_until = records_view_may_be_old(records, change) ? 0 : author->sent_at - EDIT_TRAVELS;
    struct pool_limits limits = pool->limits;
    list_for_each(past, &pool->past_limits, struct past_limits, node) {
        if (past->until < known_until)
            continue;
        limits.idle_timeout = MIN(limits.idle_timeout, past->limits.idle_timeout);
        limits.max_instances = MAX(limits.max_instances, past->limits.max_instances);
    }
    return limits;
}

duration records_skew(const struct records *records)
{
    return troubled(records->world, KIND(SKEW), NULL, 0) ? 2 * SKEW_LIMIT : 0;
}

size_t records_count_on(const struct records *records, const struct pod_record *pod, const char *plural,
                        const char *phase)
{
    AUTO_SNAPSHOT struct snapshot all = store_list(records->world, plural);
    size_t count = 0;
    snapshot_for_each(object, all)
        count +=
            stored_phase_is(object, phase) && text_equal(stored_text(object, "status", "instanceUID"), pod->node.key);
    return count;
}
