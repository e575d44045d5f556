/* G1: no two running apps have one key, epochs rise, and an orderly stop closes each key before the app ends. */
#include "test/sim/history/check.h"

#include <inttypes.h>

struct key {
    struct map_node node;
    struct list tenures;
    int64_t epoch; /* the highest, and where and when it first showed */
    const struct pod_record *epoch_pod;
    instant epoch_at;
};

/* A key in one life of one app. */
struct tenure {
    struct map_node node;
    struct list_node of_key;
    const char *key;
    const struct pod_record *pod;
    int life;
    int64_t epoch;
    int constructing;
    bool built, closed;
    bool
        close_failed; /* since its last `construct`. Berth may then give up on it, and stop the app at any later time */
};

struct owner_check {
    struct check check;
    struct table keys, tenures;
};

static struct owner_check *own(struct check *check)
{
    return container_of(check, struct owner_check, check);
}

static struct tenure *tenure_of(struct check *check, const char *name, const struct pod_record *pod)
{
    struct tenure *tenure = table_at(&own(check)->tenures, "%s %d %s", pod->node.key, pod->life, name);
    if (!tenure->pod) {
        struct key *key = table_at(&own(check)->keys, "%s", name);
        *tenure = (struct tenure){tenure->node, .key = key->node.key, .pod = pod, .life = pod->life};
        list_append(&key->tenures, &tenure->of_key);
    }
    return tenure;
}

static bool holds(const struct tenure *tenure)
{
    return tenure->life && tenure->life == tenure->pod->life && (tenure->built || tenure->constructing);
}

static bool may_have_failed_over(const struct check *check, const struct pod_record *pod)
{
    duration after = pool_duration(pod->pool, "keys", "failoverAfter");
    duration unready = MAX(pod->longest_unready, pod->unready_since ? check->world->now - pod->unready_since : 0);
    /* The status has whole seconds, and shows a change up to a second late. A late cache may miss the recovery. */
    return after && unready &&
           (unready + 3 * SECOND + records_skew(check->records) >= after ||
            troubled_on(check->world, KINDS_WATCH | KIND(OUTAGE) | KIND(FREEZE), NULL, "pods", pod->created_at));
}

/* The app of such a pool is never told that a key has left. */
static bool lets_go_at_once(const struct pool_record *pool)
{
    return json_is_true(pool_spec(pool, "reuse")) && !pool_spec(pool, "keys", "close");
}

static void take(struct check *check, struct tenure *tenure, int64_t epoch, instant decided_at)
{
    struct key *key = table_at(&own(check)->keys, "%s", tenure->key);
    const struct pod_record *pod = tenure->pod;
    list_for_each(other, &key->tenures, struct tenure, of_key) {
        if (other->pod == pod || !holds(other) || !pod->life)
            continue;
        if (may_have_failed_over(check, other->pod) || may_have_failed_over(check, pod))
            tally(check->world, FAILOVERS);
        else
            violate(check->world, "G1", "%s is given to %s while %s has it", tenure->key, pod->name, other->pod->name);
    }
    if (epoch > key->epoch) {
        key->epoch = epoch;
        key->epoch_pod = pod;
        key->epoch_at = check->world->now;
    } else if ((epoch < key->epoch || pod != key->epoch_pod) && decided_at > key->epoch_at) {
        violate(check->world, "G1", "%s gets the epoch %" PRId64 " on %s after %" PRId64 " on %s", tenure->key, epoch,
                pod->name, key->epoch, key->epoch_pod->name);
    }
    tenure->epoch = MAX(tenure->epoch, epoch);
}

/* Without `construct`, a request can be the first sign of a binding. */
static void take_by_request(struct check *check, const struct work *work)
{
    const struct key *key = table_at(&own(check)->keys, "%s", work->key);
    struct tenure *tenure = tenure_of(check, work->key, work->pod);
    if (work->epoch <= key->epoch)
        return;
    tally(check->world, EARLY_REQUESTS);
    take(check, tenure, work->epoch, work->sent_at);
    tenure->built |= !lets_go_at_once(work->pod->pool);
}

static void began(struct check *check, const struct work *work)
{
    if (work->kind == WORK_REQUEST && work->key)
        take_by_request(check, work);
    if (work->kind != WORK_CONSTRUCT)
        return;
    struct tenure *tenure = tenure_of(check, work->key, work->pod);
    if (tenure->epoch == work->epoch)
        tally(check->world, REPEATED_CONSTRUCTS);
    take(check, tenure, work->epoch, work->sent_at);
    tenure->constructing++;
    tenure->closed = tenure->close_failed = false;
}

static void ended(struct check *check, const struct work *work)
{
    if (work->kind != WORK_CONSTRUCT && work->kind != WORK_CLOSE)
        return;
    struct tenure *tenure = tenure_of(check, work->key, work->pod);
    if (work->kind == WORK_CONSTRUCT) {
        tenure->constructing--;
        tenure->built |= work->succeeded && !lets_go_at_once(work->pod->pool);
        if (tenure->closed && work->succeeded)
            tally(check->world, LATE_CONSTRUCTS);
    } else if (work->epoch >= tenure->epoch && !work->succeeded) {
        tenure->close_failed = true;
    } else if (work->epoch >= tenure->epoch) {
        tenure->built = false;
        tenure->closed = true;
        tenure->close_failed = false;
        if (work->pod->deleted_at)
            tally(check->world, ORDERLY_CLOSES);
    }
}

static struct tenure *tenure_in_status(struct check *check, const struct api_object *resource)
{
    if (!stored_phase_is(resource, "Ready"))
        return NULL;
    AUTO_FREE char *key = stored_pool_and_key(resource);
    return tenure_of(check, key, records_pod(check->records, stored_text(resource, "status", "instanceUID")));
}

static void changed(struct check *check, const struct api_change *change, const struct api_object *object)
{
    if (stored_is(object, "pods") && !change->after && change->author && records_pod(check->records, object->uid)->life)
        violate(check->world, "G1", "%s is removed by force while its app runs", object->name);
    if (!stored_is(object, "keyedresources"))
        return;
    struct tenure *before = tenure_in_status(check, change->before);
    struct tenure *after = tenure_in_status(check, change->after);
    int64_t epoch = stored_number(change->after, "status", "epoch");
    if (before && after && epoch == stored_number(change->before, "status", "epoch"))
        return;
    if (before && lets_go_at_once(before->pod->pool))
        before->built = false;
    if (!after)
        return;
    tally(check->world, BINDINGS);
    take(check, after, epoch, check->world->now);
    after->built |= !pool_spec(after->pod->pool, "keys", "construct") || lets_go_at_once(after->pod->pool);
}

static void stopping(struct check *check, const struct pod_record *pod, bool crashed)
{
    uint64_t excuses = KINDS_CONTROL | KINDS_CALL | KIND(LOST_NODE) | KIND(ADMISSION);
    if (crashed || !pool_spec(pod->pool, "keys", "close") || pod->crashed_at ||
        troubled(check->world, excuses, NULL, pod->deleted_at - MINUTE))
        return;
    map_for_each(tenure, &own(check)->tenures.map, struct tenure, node) {
        if (tenure->pod == pod && holds(tenure) && !tenure->close_failed)
            violate(check->world, "G4", "%s is stopped before %s was closed", pod->name, tenure->key);
    }
}

struct check *owner_check_new(struct records *records)
{
    struct owner_check *check = world_new(records->world, struct owner_check);
    check->check = (struct check){.changed = changed, .began = began, .ended = ended, .stopping = stopping};
    table_init(&check->keys, records->world, sizeof(struct key));
    table_init(&check->tenures, records->world, sizeof(struct tenure));
    return &check->check;
}
