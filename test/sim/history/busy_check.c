/* G4: Berth drains or deletes a pod that has a key, a Task or a request only for a reason that the guarantee names. */
#include "test/sim/history/check.h"

/* A gateway that has been silent for so long no longer holds a drain up. */
#define REPORT_EXPIRY (30 * SECOND)
/* Berth may give up on a pod this long after its calls have failed. */
#define VERDICT_LASTS (2 * MINUTE)

/* Whether the time in the pod's annotation is at least this long ago. */
static bool has_lasted(const struct check *check, const struct pod_record *pod, const char *annotation, duration length)
{
    instant since = json_time(stored_at(pod->object, "metadata", "annotations", annotation));
    return since && world_wall(check->world) + records_skew(check->records) >= since + length;
}

static bool is_past_a_deadline(const struct check *check, const struct pod_record *pod)
{
    duration busy = pool_duration(pod->pool, "rollout", "busyDeadline");
    duration cordon = pool_duration(pod->pool, "disruption", "deadline");
    /* The start of a rollout is stored in whole seconds, and several edits may share one. */
    return (busy && pod->outdated_at &&
            check->world->now + SECOND + records_skew(check->records) >= pod->outdated_at + busy) ||
           (cordon && has_lasted(check, pod, "berth.dev/cordoned-since", cordon));
}

static bool is_broken(const struct check *check, const struct pod_record *pod)
{
    instant since = MAX(pod->created_at, check->world->now - VERDICT_LASTS);
    /* An exec needs the API server, so `construct` and `close` can fail in an outage. */
    bool execs = pool_spec(pod->pool, "keys", "close", "exec") || pool_spec(pod->pool, "keys", "construct", "exec");
    return pod->crashed_at || !pod->pool->present || pod->pool->created_at > pod->created_at ||
           troubled(check->world, KINDS_CALL | KIND(LOST_NODE), pod->name, since) ||
           (execs && troubled(check->world, KIND(OUTAGE), NULL, since));
}

static void check_requests(struct check *check, const struct pod_record *pod)
{
    if (has_lasted(check, pod, "berth.dev/draining-since", pool_duration(pod->pool, "scaling", "drainTimeout")))
        return;
    list_for_each(work, &pod->open, struct work, node) {
        if (work->kind != WORK_REQUEST || work->left_at)
            continue;
        /* A key's requests end with its binding, which the checks of keys and of answers judge. */
        if (!work->key &&
            !troubled(check->world, KINDS_CONTROL, host_name(work->sender), check->world->now - 2 * REPORT_EXPIRY))
            violate(check->world, "G4", "%s is deleted under the request %d", pod->name, work->script.id);
    }
}

static void changed(struct check *check, const struct api_change *change, const struct api_object *object)
{
    if (!stored_is(object, "pods") || !change->author || !change->before || stored_deleting(change->before))
        return;
    const struct pod_record *pod = records_pod(check->records, object->uid);
    bool drains = stored_draining(object) && !stored_draining(change->before);
    if ((!drains && !pod->deleted_at) || is_broken(check, pod))
        return;
    if (pod->deleted_at)
        check_requests(check, pod);
    /* A Task on a key ends with that key's binding. */
    if (!(pool_spec(pod->pool, "keys") ? records_count_on(check->records, pod, "keyedresources", "Ready")
                                       : records_count_on(check->records, pod, "tasks", "Running")))
        return;
    if (is_past_a_deadline(check, pod))
        tally(check->world, DEADLINE_DRAINS);
    else if (drains || !stored_draining(object))
        violate(check->world, "G4", "%s is %s while it has a key or a Task", pod->name, drains ? "drained" : "deleted");
}

struct check *busy_check_new(struct records *records)
{
    struct check *check = world_new(records->world, struct check);
    check->changed = changed;
    return check;
}
