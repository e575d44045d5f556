#include "gateway/routing/key_record.h"

#include "base/metrics.h"
#include "base/random.h"
#include "base/text.h"
#include "informer/cached_write.h"
#include "informer/freshness.h"

#define MAX_WRITES 48
/* The rest are kept for writes that someone waits for. */
#define MAX_ROUTINE_WRITES 32
#define OVERDUE 500

static const struct metric late_renewals = {
    "berth_gateway_late_renewals_total",
    "Renewals of keys that waited for their turn for over an eighth of the idle timeout.", METRIC_COUNTER};

struct key_records {
    const struct pool_context *context;
    const struct key_record_listener *listener;
    struct map by_resource;                /* namespace/name */
    struct list expiring, waking, routine; /* records that wait for their turn to write */
    int writing, writing_routine;
    /* The cache's count of pending keys is too low by the first, and too high by the second. */
    int creating, deserted;
    struct log_throttle lateness;
};

struct key_record {
    struct map_node node;
    struct list_node in_line;
    struct key_records *records;
    void *owner;
    const char *key;
    const struct resource *resource;
    char *provisional_uid;

    struct cached_write *write;
    struct batch_ticket *ticket;
    instant ticket_counts_until; /* since 1970 */
    struct activity batched;
    struct freshness_wait *lookup;
    const struct resource *basis; /* what the write is conditional on, until it is answered */
    struct refusal *failure;      /* between a failed write's answer and its end */
    instant sent_at, retry_at;    /* monotonic */
    instant queued_at;            /* likewise; since when a renewal has waited for its turn, or 0 */
    unsigned failures;
    unsigned stillborn; /* its resources in a row that were deleted before they were bound */
    bool unanswered;    /* the write takes one of the pool's turns */
    bool routine;       /* it is housekeeping */
    bool creating;      /* the key counts toward maxPending, and the cache does not show it yet */
    bool deserted;      /* the cache shows it as pending, and it is about to be abandoned */
    char resource_key[];
};

static const struct routing_context *routing_of(const struct key_record *record)
{
    return record->records->context->routing;
}

static void set_creating(struct key_record *record, bool creating)
{
    record->records->creating += creating - record->creating;
    record->creating = creating;
}

static void set_deserted(struct key_record *record, bool deserted)
{
    record->records->deserted += deserted - record->deserted;
    record->deserted = deserted;
}

static void cancel_ticket(struct key_record *record)
{
    batch_ticket_cancel(record->ticket);
    record->ticket = NULL;
}

/* Takes NULL. */
static void adopt(struct key_record *record, const struct resource *resource)
{
    if (!resource || !record->resource || !text_equal(resource->object.uid, record->resource->object.uid)) {
        cancel_ticket(record);
        record->batched = (struct activity){0};
    }
    object_retain(resource);
    object_release(record->resource);
    record->resource = resource;
    if (resource && !key_is_unwanted(resource))
        set_creating(record, false);
    if (resource && resource->abandoned)
        text_replace(&record->provisional_uid, NULL);
}

static void end_turn(struct key_record *record)
{
    if (!record->unanswered)
        return;
    record->unanswered = false;
    record->records->writing_routine -= record->routine;
    record->records->writing--;
}

static void cancel_write(struct key_record *record)
{
    end_turn(record);
    cached_write_cancel(record->write);
    record->write = NULL;
}

struct key_records *key_records_new(const struct pool_context *context, const struct key_record_listener *listener)
{
    struct key_records *records = memory_new(struct key_records);
    *records = (struct key_records){context, listener};
    map_init(&records->by_resource, &context->process->hash_seed);
    return records;
}

void key_records_free(struct key_records *records)
{
    free(records);
}

static void on_pools_fresh(void *context, UNUSED const char *failure)
{
    struct key_record *record = context;
    record->lookup = NULL;
    record->records->listener->changed(record->owner);
}

/* A resource goes at once if its owner is a Pool that only this gateway's late cache still has. */
static void note_removal(struct key_record *record, const struct resource *removed)
{
    const struct routing_context *routing = routing_of(record);
    record->stillborn = removed->status.epoch || removed->abandoned ? 0 : record->stillborn + 1;
    if (record->stillborn < 2)
        return;
    record->retry_at =
        clock_cached(routing->process) + random_backoff(routing->process, record->stillborn, 100, 2 * SECOND);
    if (!record->lookup)
        record->lookup = freshness_wait_now(routing->pools, FRESHNESS_DEADLINE, on_pools_fresh, record);
}

void *key_records_observe(struct key_records *records, const struct resource *before, const struct resource *after)
{
    struct key_record *record =
        map_get(&records->by_resource, (after ? after : before)->object.key, struct key_record, node);
    if (!record)
        return NULL;
    const struct resource *known = record->resource;
    /* The watch may still be on its way to a version that a renewal has returned. */
    if (known && after && version_compare(after->object.version, known->object.version) < 0 &&
        text_equal(after->object.uid, known->object.uid))
        return NULL;
    if (known && !after && !text_equal(before->object.uid, known->object.uid))
        return NULL;
    if (!after)
        note_removal(record, before);
    adopt(record, after);
    return record->owner;
}

struct key_record *key_record_new(struct key_records *records, const char *key, void *owner, instant not_before)
{
    const struct object *pool = &records->context->pool->object;
    struct object_key name = object_key(pool->namespace, resource_name(pool->name, key).text);
    size_t size = strlen(name.text) + 1;
    struct key_record *record = memory_zeroed(sizeof *record + size);
    record->records = records;
    record->owner = owner;
    record->key = key;
    map_insert(&records->by_resource, &record->node, memcpy(record->resource_key, name.text, size));
    adopt(record, informer_get(records->context->routing->resources, name.text));
    record->retry_at = record->resource ? 0 : not_before;
    return record;
}

void key_record_free(struct key_record *record)
{
    cancel_write(record);
    cancel_ticket(record);
    freshness_cancel(record->lookup);
    set_creating(record, false);
    set_deserted(record, false);
    list_remove(&record->in_line);
    map_remove(&record->records->by_resource, &record->node);
    object_release(record->resource);
    free(record->provisional_uid);
    free(record);
}

const struct resource *key_record_resource(const struct key_record *record)
{
    return record->resource;
}

struct activity key_record_batched(const struct key_record *record)
{
    return record->batched;
}

bool key_record_is_provisional(const struct key_record *record)
{
    return record->resource && text_equal(record->provisional_uid, record->resource->object.uid);
}

bool key_record_is_busy(const struct key_record *record)
{
    return record->write || record->ticket || record->lookup || record->in_line.list;
}

bool key_record_awaits_api(const struct key_record *record)
{
    return record->unanswered &&
           (record->failures || clock_cached(routing_of(record)->process) - record->sent_at > OVERDUE);
}

duration key_record_backoff(const struct key_record *record)
{
    return MAX(record->retry_at - clock_cached(routing_of(record)->process), 0);
}

static bool has_turn(const struct key_records *records, bool routine)
{
    return records->writing < MAX_WRITES && (!routine || records->writing_routine < MAX_ROUTINE_WRITES);
}

/* A key that is about to close under its users goes before a new one, and that before housekeeping. */
static struct key_record *next_writer(struct key_records *records)
{
    /* Otherwise a flood would create keys faster than the gateway gives them up. */
    bool tidy_first = records->deserted > MAX_WRITES || !records->waking.length;
    struct list *line = records->expiring.length                                           ? &records->expiring
                        : tidy_first && records->routine.length && has_turn(records, true) ? &records->routine
                                                                                           : &records->waking;
    return has_turn(records, false) ? list_first(line, struct key_record, in_line) : NULL;
}

static void pass_turn(struct key_records *records)
{
    for (struct key_record *next; (next = next_writer(records));) {
        list_remove(&next->in_line);
        set_creating(next, false);
        records->listener->changed(next->owner);
    }
}

static void note_failure(struct key_record *record, const struct kube_response *response)
{
    const struct routing_context *routing = routing_of(record);
    routing_warn(routing, "cannot write a KeyedResource", response->message);
    record->retry_at =
        clock_cached(routing->process) + random_backoff(routing->process, ++record->failures, 100, SECOND);
    record->failure = memory_new(struct refusal);
    refusal_of_write(record->failure, "the key", response);
}

/* Returns whether the cache has to catch up before the next decision. */
static bool note_success(struct key_record *record, struct slice body)
{
    AUTO_JSON cJSON *json = json_parse(body);
    const struct resource *written = json ? (const struct resource *)object_decode(&resource_type, json) : NULL;
    if (!written)
        return true;
    if (!record->basis || record->basis->abandoned)
        text_replace(&record->provisional_uid, written->object.uid);
    bool ahead = version_compare(written->object.version, informer_version(routing_of(record)->resources)) > 0;
    /* The write was conditional, so a key that it shows as Ready was still open when it was renewed. */
    bool renewed = ahead && written->status.phase == RESOURCE_READY && record->resource &&
                   version_compare(written->object.version, record->resource->object.version) > 0;
    if (renewed)
        adopt(record, written);
    object_release(written);
    return ahead && !renewed;
}

static bool on_answered(void *context, const struct kube_response *response)
{
    struct key_record *record = context;
    enum kube_outcome outcome = response->outcome;
    bool overtaken =
        record->basis ? outcome == KUBE_CONFLICT || outcome == KUBE_NOT_FOUND : outcome == KUBE_ALREADY_EXISTS;
    bool wait = false;
    end_turn(record);
    if (outcome == KUBE_OK)
        wait = note_success(record, response->body);
    else if (overtaken)
        wait = record->basis ? record->basis == record->resource : record->creating;
    else
        note_failure(record, response);
    if (!record->failure)
        record->failures = 0;
    pass_turn(record->records);
    return wait;
}

/* Whether or not the cache has caught up, deciding again is safe: every write is conditional. */
static void on_write_done(void *context, const char *late)
{
    struct key_record *record = context;
    AUTO_FREE struct refusal *failure = record->failure;
    record->write = NULL;
    record->failure = NULL;
    set_creating(record, false);
    if (late)
        routing_warn(routing_of(record), "the cache of KeyedResources is late", late);
    if (failure)
        record->records->listener->write_failed(record->owner, failure);
    else
        record->records->listener->changed(record->owner);
}

static cJSON *body_of(const struct key_record *record, const struct key_step *step)
{
    switch (step->action) {
    case KEY_CREATE:
        return resource_new_json(record->records->context->pool, record->key, clock_wall(routing_of(record)->process));
    case KEY_ABANDON:
        return resource_abandonment_json(record->resource);
    case KEY_RESUME:
        return sandbox_resumption_json(&record->resource->object, step->renew_to);
    default:
        return resource_renewal_json(record->resource, step->renew_to);
    }
}

static void send_write(struct key_record *record, const struct key_step *step, bool routine)
{
    struct key_records *records = record->records;
    const struct routing_context *routing = routing_of(record);
    const struct pool *pool = records->context->pool;
    bool create = step->action == KEY_CREATE;
    AUTO_JSON cJSON *body = body_of(record, step);
    const struct kube_request request = {
        .verb = create ? KUBE_CREATE : KUBE_MERGE_PATCH,
        .type = &resource_type,
        .namespace = pool->object.namespace,
        .name = create ? NULL : record->resource->object.name,
        .body = body,
        .pool = pool->object.name,
        .priority = routine ? KUBE_BACKGROUND : KUBE_FOREGROUND,
    };
    record->unanswered = true;
    record->routine = routine;
    records->writing_routine += routine;
    records->writing++;
    record->basis = record->resource;
    record->sent_at = clock_cached(routing->process);
    const struct cached_write_options options = {routing->resources, (const struct object *)record->basis,
                                                 .answered = on_answered, .done = on_write_done, .context = record};
    record->write = cached_write_start(routing->client, &request, &options);
}

/* After a later answer, the leader may have looked for records in vain already, and be closing the key. */
static void on_batched(void *context, const struct activity *recorded)
{
    struct key_record *record = context;
    record->ticket = NULL;
    if (recorded && clock_wall(routing_of(record)->process) < record->ticket_counts_until)
        record->batched = (struct activity){recorded->active_at, MAX(recorded->expires_at, record->batched.expires_at)};
    record->records->listener->changed(record->owner);
}

static void join_batch(struct key_record *record, const struct key_step *step)
{
    duration idle_timeout = resource_idle_timeout(record->resource, record->records->context->pool);
    struct activity_entry entry = {activity_key(record->resource->object.uid),
                                   {step->renew_to, step->renew_to + idle_timeout}};
    record->ticket_counts_until = step->counts_until;
    record->ticket = batcher_add(routing_of(record)->batcher, entry, step->patience, on_batched, record);
}

/* A renewal has until half of the idle timeout, and is then too late. This tells of it well before. */
static void note_wait_for_turn(struct key_record *record)
{
    struct key_records *records = record->records;
    struct process *process = routing_of(record)->process;
    duration waited = record->queued_at ? clock_cached(process) - record->queued_at : 0;
    record->queued_at = 0;
    if (!waited || !record->resource || waited <= resource_idle_timeout(record->resource, records->context->pool) / 8)
        return;
    series_add(metric_series(process, &late_renewals), 1);
    AUTO_FREE char *cause = text_format("a renewal in the pool %s waited %s for its turn: raise idleTimeout, or use "
                                        "--batch-activity",
                                        records->context->pool->object.key, duration_format(waited).text);
    log_warn_throttled(process, &records->lateness, "falling behind with recording activity; keys may close early",
                       cause);
}

static void on_looked_up(void *context, const char *failure)
{
    struct key_record *record = context;
    record->lookup = NULL;
    struct refusal refusal;
    if (failure) {
        routing_warn(routing_of(record), "cannot confirm that a key does not exist", failure);
        refusal_set(&refusal, REFUSAL_API_UNAVAILABLE, "cannot look the key up: the Kubernetes API does not answer");
    } else if (record->records->context->pool->sandbox.present) {
        refusal_set(&refusal, REFUSAL_NO_SUCH_KEY, SANDBOX_MISSING_MESSAGE);
    } else {
        refusal_set(&refusal, REFUSAL_NO_SUCH_KEY, "the key has no KeyedResource, and this pool creates none");
    }
    if (record->resource)
        record->records->listener->changed(record->owner);
    else
        record->records->listener->not_found(record->owner, &refusal);
}

static bool count_as_pending(struct key_record *record, struct refusal *refusal)
{
    struct key_records *records = record->records;
    const struct pool *pool = records->context->pool;
    /* It may still count for waking a resource that has been deleted since. */
    set_creating(record, false);
    int cached = (int)informer_index_count(routing_of(record)->pending_keys_by_pool, pool->object.key);
    int pending = cached + records->creating - records->deserted;
    if (pending >= pool->keys.max_pending)
        pending -= records->listener->count_served_early(record->owner);
    if (pending >= pool->keys.max_pending)
        return refusal_set(refusal, REFUSAL_TOO_MANY_PENDING, "%d keys already wait for an instance of this pool",
                           pending);
    set_creating(record, true);
    return true;
}

void key_record_reconsider(struct key_record *record, const struct key_step *step, instant wall, bool wanted)
{
    set_deserted(record, step->action == KEY_ABANDON);
    if (!wanted)
        set_creating(record, false);
    bool urgent = step->action != KEY_REST && step->action != KEY_BATCH && wall >= step->urgent_at;
    if (step->action != KEY_BATCH)
        cancel_ticket(record);
    if (step->action != KEY_RENEW)
        note_wait_for_turn(record);
    if (step->action == KEY_REST || step->action == KEY_BATCH ||
        (urgent && record->in_line.list == &record->records->routine))
        list_remove(&record->in_line);
    if (urgent && record->routine && record->unanswered)
        cancel_write(record);
}

bool key_record_act(struct key_record *record, const struct key_step *step, instant wall, struct refusal *refusal)
{
    struct key_records *records = record->records;
    if (key_record_is_busy(record) || key_record_backoff(record))
        return true;
    bool wakes = step->action == KEY_CREATE || key_is_unwanted(record->resource);
    bool routine = wall < step->urgent_at;
    if (step->action == KEY_CONFIRM_ABSENCE)
        record->lookup = freshness_wait_now(routing_of(record)->resources, FRESHNESS_DEADLINE, on_looked_up, record);
    else if (step->action == KEY_BATCH)
        join_batch(record, step);
    else if (wakes && !count_as_pending(record, refusal))
        return false;
    else if (has_turn(records, routine))
        send_write(record, step, routine);
    else
        list_append(routine ? &records->routine : wakes ? &records->waking : &records->expiring, &record->in_line);
    if (!record->in_line.list)
        note_wait_for_turn(record);
    else if (!record->queued_at && step->action == KEY_RENEW && !wakes)
        record->queued_at = clock_cached(routing_of(record)->process);
    return true;
}
