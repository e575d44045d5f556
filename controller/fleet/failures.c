/* What failures do to an instance: those of the work that it is given, of writes to its Pod, and of its own start. */
#include "base/log.h"
#include "base/metrics.h"
#include "base/random.h"
#include "base/text.h"
#include "controller/fleet/internal.h"

/* A pod that has been ready for this long did start, whatever happens to it later. */
#define STARTED_AFTER (10 * SECOND)
/* Longer than the longest pause between a key's tries. */
#define DOUBT_LASTS (2 * MINUTE)
#define RETRIES_FOR_DOUBT 2

static const struct metric failing_total = {"berth_instances_failing_total",
                                            "Instances that were given up because they failed where others succeeded.",
                                            METRIC_COUNTER};

static bool has_usable_peer(const struct instance *instance)
{
    list_for_each(peer, &instance->group->serving, struct instance, serving_node) {
        if (peer != instance && instance_takes_work(peer))
            return true;
    }
    return false;
}

static void give_up(struct instance *instance, const char *what)
{
    const struct pod *pod = instance->pod;
    instance->failing = true;
    series_add(metric_series(instance->fleet->runtime->process, &failing_total, NULL), 1);
    log_warn(instance->fleet->runtime->process, "replacing an instance that fails where others succeed", "pod",
             pod->object.key, "fails", what);
    kube_event(instance->fleet->runtime->events, &instance->group->pool->object, EVENT_WARNING, "InstanceFailing",
               "Instance %s fails %s that succeed on others: replacing it", pod->object.name, what);
}

static bool can_be_judged(const struct instance *instance)
{
    return instance->group && instance->group->pool && instance->standing < STANDING_DRAINING;
}

static void judge(struct instance *instance)
{
    if (instance->failing || !can_be_judged(instance) ||
        !reliability_condemns(&instance->reliability, &instance->group->outcomes))
        return;
    give_up(instance, "handler calls");
    instance_refresh(instance);
    bindings_notify(instance);
}

bool instance_is_suspect(const struct instance *instance)
{
    return instance->reliability.failures || instance->reliability.failed_retries;
}

void instance_note_success(struct instance *instance, const char *failed_on)
{
    struct group *group = instance->group;
    if (!group)
        return;
    bool suspect = instance_is_suspect(instance);
    reliability_note_success(&instance->reliability, &group->outcomes);
    if (suspect)
        instance_refresh(instance);
    struct instance *other = failed_on ? fleet_instance(instance->fleet, failed_on) : NULL;
    if (other && other != instance && other->group == group) {
        reliability_note_success_elsewhere(&other->reliability);
        judge(other);
    }
}

void instance_note_failure(struct instance *instance, bool first_try)
{
    if (!can_be_judged(instance) || !instance_ready(instance))
        return;
    instant now = clock_monotonic(instance->fleet->runtime->process);
    reliability_note_failure(&instance->reliability, &instance->group->outcomes, first_try, has_usable_peer(instance),
                             now);
    instance->failed_at = now;
    judge(instance);
    instance_refresh(instance);
}

void instance_note_unreachable(struct instance *instance)
{
    if (!can_be_judged(instance) || !has_usable_peer(instance))
        return;
    give_up(instance, "connections");
    instance_retire(instance);
}

void instance_note_write(struct instance *instance, const char *refusal)
{
    if (!refusal && !instance->refusal)
        return;
    text_replace(&instance->refusal, refusal);
    instance->refusals = refusal ? instance->refusals + 1 : 0;
    instance->refused_until =
        refusal ? clock_monotonic(instance->fleet->runtime->process) +
                      random_backoff(instance->fleet->runtime->process, instance->refusals, SECOND, 30 * SECOND)
                : 0;
    instance->failed_at = clock_monotonic(instance->fleet->runtime->process);
    instance_refresh(instance);
    bindings_notify(instance);
}

static instant rest_end(const struct instance *instance)
{
    return MAX(instance->reliability.rests_until, instance->refused_until);
}

static instant doubt_end(const struct instance *instance)
{
    bool cause = instance->refusal || instance->reliability.failed_retries >= RETRIES_FOR_DOUBT;
    return cause ? instance->failed_at + DOUBT_LASTS : 0;
}

bool failures_update(struct instance *instance)
{
    instant now = instance->failed_at ? clock_monotonic(instance->fleet->runtime->process) : 0;
    bool resting = now < rest_end(instance);
    bool doubted = now < doubt_end(instance);
    bool changed = resting != instance->resting || doubted != instance->doubted;
    instance->resting = resting;
    instance->doubted = doubted;
    if (!doubted)
        text_replace(&instance->refusal, NULL);
    return changed;
}

bool instance_has_started(const struct instance *instance)
{
    instant until =
        instance->unready_since ? instance->unready_since : clock_monotonic(instance->fleet->runtime->process);
    return instance->was_ready && until - instance->ready_at >= STARTED_AFTER;
}

void instance_note_started(struct instance *instance)
{
    struct start_history *starts = instance->group ? &instance->group->history.starts[instance->age] : NULL;
    if (starts && starts->failures && instance->seen_at >= starts->failed_at) {
        starts->failures = 0;
        group_stir(instance->group);
    }
}

void instance_note_end(struct instance *instance, const char *reason, const char *message)
{
    const struct pod *pod = instance->pod;
    /* A used pod may well end with its work. */
    if (!instance->group || instance->used || instance->retiring || pod->object.deleting)
        return;
    if (instance_has_started(instance) ||
        (instance->was_ready && pod->problem && text_equal(pod->problem->reason, "DeadlineExceeded"))) {
        instance_note_started(instance);
        return;
    }
    /* Pods that were started together are one try. */
    struct start_history *starts = &instance->group->history.starts[instance->age];
    if (starts->failures && instance->seen_at < starts->failed_at)
        return;
    starts->failures++;
    starts->failed_at = clock_monotonic(instance->fleet->runtime->process);
    cause_replace(&starts->failure, pod->problem ? pod->problem : &(struct cause){reason, message});
}

void failures_review(struct instance *instance)
{
    if (failures_update(instance))
        instance_refresh(instance);
    instant next = instance->resting ? rest_end(instance) : instance->doubted ? doubt_end(instance) : NEVER;
    if (instance_has_started(instance))
        instance_note_started(instance);
    else if (instance->group && instance->group->history.starts[instance->age].failures && instance_ready(instance))
        next = MIN(next, instance->ready_at + STARTED_AFTER);
    reconciler_after(instance->fleet->reconciler, instance->uid, "failures",
                     next - clock_monotonic(instance->fleet->runtime->process));
}

void failures_inherit(struct instance *instance)
{
    instance->was_ready = true;
    instance->ready_at = instance->seen_at - STARTED_AFTER;
}
