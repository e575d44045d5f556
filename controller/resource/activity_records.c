/* Searches the cached records themselves, so that a key costs no memory here. Deletes those that have expired. */
#include "controller/resource/activity_records.h"

#include "api/report.h"
#include "base/text.h"
#include "controller/runtime/write.h"
#include "informer/freshness.h"

/* For the clocks of other leaders, and for a new leader to look at each key. */
#define KEPT_AFTER_EXPIRY (10 * SECOND)

struct activity_records {
    const struct runtime *runtime;
    struct informer *cache;
    struct informer_subscription subscription;
    struct reconciler *reconciler;
    instant started_at, pools_known_until, complete_until, wait_began_at; /* wall */
    struct freshness_wait *wait;
    struct buffer works; /* of `struct work *` */
};

struct activity activity_records_find(const struct activity_records *records, const char *resource_uid)
{
    struct activity activity = {0};
    if (!informer_count(records->cache))
        return activity;
    uint64_t key = activity_key(resource_uid);
    informer_for_each(record, records->cache, struct activity_record)
        activity_record_look_up(record, key, &activity);
    return activity;
}

static bool are_out_of_use(const struct activity_records *records)
{
    if (!informer_refusal(records->cache) || informer_count(records->cache))
        return false;
    informer_for_each(report, records->runtime->caches.reports, struct report) {
        if (report->spec.batches)
            return false;
    }
    return true;
}

instant activity_records_complete_until(const struct activity_records *records)
{
    return are_out_of_use(records) ? records->pools_known_until : records->complete_until;
}

/* A key that has expired since the wait began asks again. */
static void resume(struct activity_records *records, const char *cause)
{
    AUTO_BUFFER struct buffer works = records->works;
    records->works = (struct buffer){0};
    records->wait = NULL;
    for (size_t at = 0; at < works.length; at += sizeof(struct work *)) {
        struct work *work;
        memcpy(&work, works.data + at, sizeof(struct work *));
        if (cause)
            work_failed(work, cause);
        else
            work_again(work);
    }
}

static void on_records_fresh(void *context, const char *failure)
{
    struct activity_records *records = context;
    if (!failure)
        records->complete_until = records->wait_began_at;
    const char *refusal = informer_refusal(records->cache);
    AUTO_FREE char *cause = failure && !are_out_of_use(records)
                                ? text_format("cannot read ActivityRecords, so the key is not closed as idle: %s",
                                              refusal ? refusal : failure)
                                : NULL;
    resume(records, cause);
}

static void on_pools_fresh(void *context, const char *failure)
{
    struct activity_records *records = context;
    if (!failure)
        records->pools_known_until = records->wait_began_at;
    if (failure || are_out_of_use(records))
        resume(records, failure);
    else
        records->wait = freshness_wait_now(records->cache, FRESHNESS_DEADLINE, on_records_fresh, records);
}

void activity_records_refresh(struct activity_records *records, struct work *work)
{
    buffer_append(&records->works, &work, sizeof(struct work *));
    if (records->wait)
        return;
    records->wait_began_at = clock_wall(records->runtime->process);
    records->wait = freshness_wait_now(records->runtime->caches.pools, FRESHNESS_DEADLINE, on_pools_fresh, records);
}

static void reconcile(void *context, const char *key, struct work *work)
{
    const struct activity_records *records = context;
    const struct activity_record *record = informer_get(records->cache, key);
    duration left = record && !record->object.deleting ? MAX(record->expires_at, records->started_at) +
                                                             KEPT_AFTER_EXPIRY - clock_wall(records->runtime->process)
                                                       : NEVER;
    work_after(work, "expiry", left > 0 ? left : NEVER);
    if (left > 0)
        work_done(work);
    else
        write_and_finish(records->runtime, (struct write){WRITE_DELETE, records->cache, record}, work);
}

static void on_record(void *context, const void *before, const void *after)
{
    const struct activity_records *records = context;
    reconciler_enqueue(records->reconciler, ((const struct object *)(after ? after : before))->key);
}

struct activity_records *activity_records_start(const struct runtime *runtime)
{
    struct activity_records *records = memory_new(struct activity_records);
    *records = (struct activity_records){runtime, .started_at = clock_wall(runtime->process)};
    records->reconciler = reconciler_new(runtime, "activityrecord", reconcile, records);
    records->cache =
        informer_start(runtime->client,
                       &(struct informer_options){&activity_record_type, runtime->system_namespace, .optional = true});
    informer_subscribe(records->cache, &records->subscription, on_record, records);
    return records;
}

void activity_records_free(struct activity_records *records)
{
    freshness_cancel(records->wait);
    buffer_free(&records->works);
    informer_unsubscribe(&records->subscription);
    informer_free(records->cache);
    reconciler_free(records->reconciler);
    free(records);
}
