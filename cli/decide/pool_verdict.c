/* Reads a Pool's conditions. A lack of room may pass, so only a fault of the template counts as a failure. */
#include "cli/decide/pool_verdict.h"

#include "base/text.h"

#define REFUSED_POD "InvalidTemplate,PodSecurityViolation,InvalidClaim"
/* Each comes only after the kubelet has tried, and a single crash or failed pull is not among them. */
#define BROKEN_POD "InvalidImageName,ErrImageNeverPull,ImagePullBackOff,CreateContainerConfigError,CrashLoopBackOff"

static bool is_observed(const struct pool *pool)
{
    return pool->status.observed_generation == pool->object.generation;
}

static bool is_proven(const struct pool *pool)
{
    return text_equal(pool->status.ready_revision, pool->revision);
}

/* Whether the condition is there with one of these reasons. Then `words` has what it says. */
static bool says(const struct condition *condition, const char *reasons, struct error *words)
{
    if (!condition->present || !text_list_has(reasons, condition->reason))
        return false;
    error_set(words, "%s: %s", condition->reason, condition->message);
    return true;
}

bool pool_never_starts(const struct pool *pool, struct error *words)
{
    return is_observed(pool) && !*pool->status.ready_revision &&
           says(&pool->status.ready, REFUSED_POD "," BROKEN_POD, words);
}

enum rollout_verdict rollout_verdict(const struct pool *pool, struct error *words)
{
    const struct pool_status *status = &pool->status;
    if (pool->object.error) {
        error_set(words, "the Pool is invalid: %s", pool->object.error);
        return ROLLOUT_FAILED;
    }
    if (!is_observed(pool) || !status->rolled_out.present) {
        error_set(words, "no controller has seen the change yet");
        return ROLLOUT_UNDER_WAY;
    }
    error_set(words, "%s", status->rolled_out.message);
    if (status->rolled_out.holds)
        return ROLLOUT_COMPLETE;
    if (says(&status->rolled_out, "ProgressDeadlineExceeded,Invalid", words) ||
        (!is_proven(pool) && says(&status->ready, REFUSED_POD, words)))
        return ROLLOUT_FAILED;
    error_set(words, "%s (%d of %d instances ready, %d busy)", words->message, status->counts.ready,
              status->counts.instances, status->counts.busy);
    if (status->ready.present && !status->ready.holds && !text_equal(status->ready.message, status->rolled_out.message))
        error_set(words, "%s; %s: %s", words->message, status->ready.reason, status->ready.message);
    return ROLLOUT_UNDER_WAY;
}

bool rollout_fails_in(const struct pool *pool, const struct pod *pod, struct error *words)
{
    if (!is_observed(pool) || is_proven(pool) || !pod_is_instance_of(pod, pool) || pod->object.deleting ||
        !text_equal(pod->revision, pool->revision) || !pod->problem || !text_list_has(BROKEN_POD, pod->problem->reason))
        return false;
    error_set(words, "%s: pod %s: %s", pod->problem->reason, pod->object.name, pod->problem->message);
    return true;
}
