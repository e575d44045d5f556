/* The steps of a spare's volume and of a closed key's, and the verdict that a key's reconcile goes by. */
#include "controller/volume/decide.h"

#include "base/text.h"

/* No event tells of the end of a relist, which takes a few turns of the loop. */
#define RELIST_CHECK 100

void volume_census_add(struct volume_census *census, const struct volume *volume)
{
    census->count++;
    if (volume->object.error && (!census->invalid || strcmp(volume->object.name, census->invalid->object.name) < 0))
        census->invalid = volume;
    if (volume->stamped && !volume->object.error && !volume->object.deleting)
        census->stamped = volume;
    if (!census->first || strcmp(volume->object.name, census->first->object.name) < 0) {
        census->second = census->first;
        census->first = volume;
    } else if (!census->second || strcmp(volume->object.name, census->second->object.name) < 0) {
        census->second = volume;
    }
}

struct cause *volume_census_fault(const struct volume_census *census)
{
    const struct volume *volume = census->first;
    if (census->invalid)
        return cause_format(REASON_VOLUME_INVALID, "PersistentVolumeClaim %s: %s", census->invalid->object.name,
                            census->invalid->object.error);
    if (census->second)
        return cause_format(REASON_VOLUME_DOUBLED,
                            "%d PersistentVolumeClaims have the key's labels, among them %s and %s: keep one",
                            census->count, volume->object.name, census->second->object.name);
    if (volume && volume->object.deleting)
        return cause_format(REASON_VOLUME_TERMINATING,
                            "PersistentVolumeClaim %s is being deleted; once it has gone, the key starts afresh",
                            volume->object.name);
    if (volume && volume->phase == VOLUME_LOST)
        return cause_format(REASON_VOLUME_LOST, "PersistentVolumeClaim %s has lost its PersistentVolume",
                            volume->object.name);
    return NULL;
}

static bool is_spare_of(const struct volume *volume, const struct pod *pod)
{
    return volume && pod && text_equal(volume->spare_of, pod->object.uid) && !volume->object.deleting;
}

bool spare_is_fresh(const struct spare_view *view)
{
    return is_spare_of(view->volume, view->pod) && view->volume->phase != VOLUME_LOST;
}

static enum spare_action step_when_unused(const struct spare_view *view)
{
    if (view->volume)
        return spare_is_fresh(view) ? SPARE_WAIT : SPARE_REPLACE_POD;
    /* A pod that runs has had its volume, which somebody has taken the labels off. */
    bool outdated = !text_equal(view->pod->volume->spec_hash, view->pool->keys.volume.spec_hash);
    return view->pod->running || outdated ? SPARE_REPLACE_POD : SPARE_CREATE;
}

/* Nothing of a key reaches a pod before the adoption, so a volume that is still a spare's holds nobody's data. */
static enum spare_action step_when_used(const struct spare_view *view)
{
    if (!view->claimant || view->claimants_volumes || view->leaving || !view->pool)
        return SPARE_DELETE;
    return view->rivalled ? SPARE_AWAIT_RIVAL : SPARE_ADOPT;
}

/* The cache shows an adoption only after all that was written before it. So that is when a rival is certain to show. */
static bool was_adopted_in_vain(const struct volume *volume, const struct pod *pod, int count, bool touched)
{
    return count > 1 && !touched && pod->volume->spec_hash && volume && !volume->object.error &&
           !volume->object.deleting && !volume->stamped && !volume->woken_for && pod->ledger.claim_count == 1 &&
           text_equal(volume->key, pod->ledger.claims[0].key);
}

enum spare_action spare_decide(const struct spare_view *view)
{
    const struct volume *volume = view->volume;
    if (volume && volume->spare_of && !volume->object.deleting && !view->owner_lives)
        return SPARE_DELETE;
    if (!view->pod)
        return SPARE_WAIT;
    if (is_spare_of(volume, view->pod) && (view->pod->ledger.used || view->leaving))
        return step_when_used(view);
    if (view->pod->ledger.used)
        return was_adopted_in_vain(volume, view->pod, view->claimants_volumes, view->touched) ? SPARE_RETURN
                                                                                              : SPARE_WAIT;
    return view->pool && !view->leaving ? step_when_unused(view) : SPARE_WAIT;
}

struct retention_step retention_decide(const struct retention_view *view, instant now)
{
    const struct volume *volume = view->volume;
    struct retention_step wait = {RETENTION_WAIT, NEVER};
    if (!volume || !volume->key_id || volume->object.error || volume->object.deleting || view->open)
        return wait;
    if (volume->closed_at <= 0 || view->reimported)
        return (struct retention_step){RETENTION_STAMP, NEVER};
    if (!pool_has_volumes(view->pool) || view->pool->keys.volume.retain_for == NEVER)
        return wait;
    wait.wake_at = volume->closed_at + view->pool->keys.volume.retain_for;
    if (now < wait.wake_at)
        return wait;
    return (struct retention_step){view->confirmed ? RETENTION_DELETE : RETENTION_CONFIRM, NEVER};
}

struct cause *volume_access_cause(enum cache_access access)
{
    if (access == CACHE_REFUSED)
        return cause_new(REASON_VOLUMES_FORBIDDEN, "the controller may not watch PersistentVolumeClaims");
    return cause_new(REASON_WAITING_FOR_VOLUME, "the controller is still listing PersistentVolumeClaims");
}

/* `pod` is NULL while it is being created. */
static struct cause *why_waking(const struct key_volume_view *view, const struct volume *volume, const struct pod *pod)
{
    const char *wait = pod ? pod->volume->wait : NULL;
    if (pod && pod->problem)
        return cause_format(pod->problem->reason, "pod %s with the volume %s: %s", pod->object.name,
                            volume->object.name, pod->problem->message);
    if (!pod && view->failure)
        return cause_copy(view->failure);
    if (volume->phase == VOLUME_PENDING || wait)
        return cause_format(REASON_VOLUME_PENDING, "PersistentVolumeClaim %s is %s%s%s", volume->object.name,
                            volume->phase == VOLUME_PENDING ? "Pending" : "Bound", wait ? ": " : "", wait ? wait : "");
    return cause_format("Starting", "waiting for its pod to start with the volume %s", volume->object.name);
}

static struct key_volume judge_unbound(const struct key_volume_view *view, instant now)
{
    const struct volume *volume = view->census.first;
    struct key_volume verdict = {.name = view->census.count == 1 ? volume->object.name : NULL,
                                 .unknown = view->adopting};
    verdict.disposable = verdict.name && !volume->object.error && !volume->object.deleting;
    verdict.cause = volume_census_fault(&view->census);
    verdict.blocked = verdict.unusable = verdict.cause != NULL;
    if (verdict.blocked || !volume)
        return verdict;
    verdict.blocked = view->occupant || now < view->retry_at;
    verdict.retry_at = now < view->retry_at ? view->retry_at : 0;
    verdict.cause = view->occupant && !verdict.retry_at
                        ? cause_format("WaitingForClose", "pod %s still has the volume %s", view->occupant->object.name,
                                       volume->object.name)
                        : why_waking(view, volume, NULL);
    return verdict;
}

static struct key_volume judge_bound(const struct key_volume_view *view, instant now)
{
    const struct volume *volume = view->mounted;
    if (is_spare_of(volume, view->pod) && !view->census.count)
        return (struct key_volume){.cause = cause_copy(view->failure),
                                   .mount = view->wanted ? MOUNT_UNSETTLED : MOUNT_OUTDATED};
    if (!volume || !text_equal(volume->key_id, view->key_id) || volume->object.deleting)
        return (struct key_volume){.name = view->census.count == 1 ? view->census.first->object.name : NULL,
                                   .mount = MOUNT_WRONG};
    struct key_volume verdict = {.name = volume->object.name, .mount = view->wanted ? MOUNT_UNSETTLED : MOUNT_OUTDATED};
    verdict.retry_at = view->relisting ? now + RELIST_CHECK : 0;
    if (!view->wanted || view->relabelling || view->relisting ||
        was_adopted_in_vain(volume, view->pod, view->census.count, view->touched))
        return verdict;
    verdict.cause = volume_census_fault(&view->census);
    verdict.unusable = verdict.cause != NULL;
    if (verdict.unusable)
        return verdict;
    verdict.mount = MOUNT_RIGHT;
    verdict.cause = view->waking ? why_waking(view, volume, view->pod) : NULL;
    return verdict;
}

struct key_volume key_volume_judge(const struct key_volume_view *view, instant now)
{
    if (view->pod ? !view->pod->volume : !view->wanted)
        return (struct key_volume){.mount = view->wanted ? MOUNT_OUTDATED : MOUNT_RIGHT};
    if (view->access != CACHE_READY)
        return (struct key_volume){.unknown = true,
                                   .cause = volume_access_cause(view->access),
                                   .unusable = view->access == CACHE_REFUSED,
                                   .blocked = true,
                                   .mount = MOUNT_UNSETTLED};
    struct key_volume verdict = view->pod ? judge_bound(view, now) : judge_unbound(view, now);
    verdict.absent = !view->census.count;
    return verdict;
}
