#include "gateway/routing/key_decide.h"

#include "api/binding.h"
#include "base/text.h"

#define MAX_MARGIN (5 * SECOND)
/* A renewal stops being routine when a third of the idle timeout is left, or this much. */
#define URGENT_WITHIN (5 * SECOND)
#define BATCHES_PER_TIMEOUT 32

static bool is_usable(const struct key_view *view)
{
    return !view->resource->object.error && text_equal(view->resource->key, view->key);
}

bool key_is_awake(const struct key_view *view)
{
    return view->resource && is_usable(view) && binding_is_live(view->resource, view->pod, view->pool);
}

bool key_is_unwanted(const struct resource *resource)
{
    if (resource && resource->status.phase == RESOURCE_PENDING)
        return resource->abandoned || sandbox_is_stopped(resource->sandbox);
    return resource && resource->status.phase == RESOURCE_RELEASED && !resource_is_woken(resource);
}

static struct key_step step_rest(enum key_verdict verdict)
{
    return (struct key_step){.verdict = verdict, .decide_again_at = NEVER};
}

static struct key_step step_act(enum key_verdict verdict, enum key_action action, instant renew_to)
{
    return (struct key_step){verdict, action, renew_to, NEVER};
}

/* When the controller may close the key, going by the writes that this gateway can rely on. */
static instant expires_at(const struct key_view *view)
{
    return MAX(view->resource->last_active + resource_idle_timeout(view->resource, view->pool),
               view->batched.expires_at);
}

/* Until then a request may go through, and the answer to a batch counts. */
static instant safe_until(const struct key_view *view)
{
    return expires_at(view) - MIN(resource_idle_timeout(view->resource, view->pool) / 4, MAX_MARGIN);
}

static struct key_step step_renew(const struct key_view *view, enum key_verdict verdict)
{
    duration idle_timeout = resource_idle_timeout(view->resource, view->pool);
    struct key_step step = step_act(verdict, KEY_RENEW, view->active_at);
    if (!view->flushing)
        step.urgent_at = expires_at(view) - MAX(idle_timeout / 3, URGENT_WITHIN);
    return step;
}

/* From then on the key's own object is renewed, so that a quarter of the recorded timeout is left for that. */
static instant batches_until(const struct key_view *view)
{
    if (!view->batching || view->resource->status.phase != RESOURCE_READY)
        return -NEVER;
    duration timeout = resource_idle_timeout(view->resource, view->pool);
    if (expires_at(view) == view->batched.expires_at)
        timeout = MIN(timeout, view->batched.expires_at - view->batched.active_at);
    return expires_at(view) - timeout / 4;
}

/* A renewal fails if the cached resource is stale, and a batch does not. So a batch needs a second witness. */
static bool pod_confirms_binding(const struct key_view *view)
{
    for (int i = 0; view->pod && i < view->pod->ledger.claim_count; i++) {
        const struct claim *claim = &view->pod->ledger.claims[i];
        if (claim->epoch == view->resource->status.epoch && text_equal(claim->key, view->key))
            return true;
    }
    return false;
}

static struct key_step step_batch(const struct key_view *view, enum key_verdict verdict)
{
    struct key_step step = step_act(verdict, KEY_BATCH, view->active_at);
    step.decide_again_at = batches_until(view);
    step.counts_until = safe_until(view);
    duration patience = resource_idle_timeout(view->resource, view->pool) / BATCHES_PER_TIMEOUT;
    step.patience = view->flushing ? 0 : MIN(patience, (batches_until(view) - view->now) / 2);
    return step;
}

/*
 * The keep-alive buffer: newer activity is written by the time that the recorded value is half an idle timeout old.
 * A batch begins to gather a little before. A renewal comes up to an eighth earlier, so that keys which began together
 * do not stay together, and so that one of the gateways that share a key is first.
 */
static struct key_step step_record(const struct key_view *view, enum key_verdict verdict)
{
    duration idle_timeout = resource_idle_timeout(view->resource, view->pool);
    /* A raised idleTimeout does not move a batch's expiry, so that activity has to be recorded again. */
    bool batch_suffices = view->batched.active_at + idle_timeout <= view->batched.expires_at;
    instant recorded = MAX(view->resource->last_active, batch_suffices ? view->batched.active_at : 0);
    bool batches = view->now < batches_until(view);
    duration lead = batches ? idle_timeout / BATCHES_PER_TIMEOUT : idle_timeout / 8 * view->spread / UINT8_MAX;
    instant due = MAX(recorded + idle_timeout / 2 - lead, recorded + 1);
    bool ongoing = view->active_at >= view->now;
    if (view->active_at > recorded && (view->now >= due || view->flushing))
        return batches && pod_confirms_binding(view) ? step_batch(view, verdict) : step_renew(view, verdict);
    if (view->flushing || (view->active_at <= recorded && !ongoing))
        return step_rest(verdict);
    return (struct key_step){.verdict = verdict, .decide_again_at = due};
}

static struct key_step step_when_absent(const struct key_view *view)
{
    if (!view->waiting)
        return step_rest(KEY_HOLD);
    return step_act(KEY_HOLD, view->pool->keys.create_on_request ? KEY_CREATE : KEY_CONFIRM_ABSENCE, 0);
}

/* Only a request that waits may wake it: activity from before the close would bring it back for nobody. */
static struct key_step step_when_closed(const struct key_view *view)
{
    instant closed = view->resource->status.closed_activity;
    if (!view->waiting)
        return step_rest(KEY_HOLD);
    if (view->resource->last_active <= closed)
        return step_act(KEY_HOLD, KEY_RENEW, MAX(view->now, closed + 1));
    return step_record(view, KEY_HOLD);
}

/* Another gateway gave it up, or this one did before the request came. Any later activity takes that back. */
static struct key_step step_when_abandoned(const struct key_view *view)
{
    if (!view->waiting)
        return step_rest(KEY_HOLD);
    return step_act(KEY_HOLD, KEY_RENEW, MAX(view->now, view->resource->last_active + 1));
}

/* A key that has had an instance is kept, and with it its backoff after a failed construct. */
static bool is_deserted(const struct key_view *view)
{
    const struct resource_status *status = &view->resource->status;
    return view->provisional && !view->waiting && !view->flushing && status->phase == RESOURCE_PENDING &&
           !status->epoch && !status->failures && !binding_early_claim(view->resource, view->pod);
}

static struct key_step step_when_deserted(const struct key_view *view)
{
    if (view->now < view->wanted_until)
        return (struct key_step){.verdict = KEY_HOLD, .decide_again_at = view->wanted_until};
    return (struct key_step){KEY_HOLD, KEY_ABANDON, .decide_again_at = NEVER, .urgent_at = NEVER};
}

static bool waiting_is_futile(const struct key_view *view, struct refusal *refusal)
{
    const struct resource_status *status = &view->resource->status;
    if (!is_usable(view)) {
        const char *error = view->resource->object.error;
        refusal_set(refusal, REFUSAL_INVALID, "the key's KeyedResource is invalid: %s",
                    error ? error : "it was made for another key");
        return true;
    }
    if (!status->ready.present || status->ready.holds)
        return false;
    if (status->phase == RESOURCE_PENDING && reason_is_unusable_volume(status->ready.reason)) {
        refusal_set(refusal, REFUSAL_VOLUME_UNUSABLE, "%s: %s", status->ready.reason, status->ready.message);
        return true;
    }
    bool failed = text_equal(status->ready.reason, REASON_CONSTRUCT_FAILED) && status->phase != RESOURCE_RELEASED;
    if (!failed && !text_equal(status->ready.reason, REASON_INVALID))
        return false;
    refusal_set(refusal, failed ? REFUSAL_CONSTRUCT_FAILED : REFUSAL_INVALID, "%s", status->ready.message);
    if (status->retry_at > view->now)
        refusal->retry_after = (int)((MIN(status->retry_at - view->now, HOUR) + SECOND - 1) / SECOND);
    return true;
}

/* A sandbox has a timeout of its own, so there is no activity to record. */
static struct key_step step_for_sandbox(const struct key_view *view, struct refusal *refusal)
{
    const struct sandbox *sandbox = view->resource->sandbox;
    if (sandbox_has_ended(sandbox) || view->resource->object.deleting) {
        refusal_set(refusal, REFUSAL_NO_SUCH_KEY, SANDBOX_MISSING_MESSAGE);
        return step_rest(KEY_REFUSE);
    }
    if (view->pool->sandbox.present && !pool_sandbox_has_key_named(&view->pool->sandbox, sandbox->owner)) {
        refusal_set(refusal, REFUSAL_FORBIDDEN, SANDBOX_DISOWNED_MESSAGE);
        return step_rest(KEY_REFUSE);
    }
    if (!sandbox_is_stopped(sandbox))
        return step_rest(waiting_is_futile(view, refusal) ? KEY_REFUSE : key_is_awake(view) ? KEY_FORWARD : KEY_HOLD);
    if (!sandbox->resumes_on_request) {
        refusal_set(refusal, REFUSAL_ASLEEP, "the sandbox is paused, and only connecting to it resumes it");
        return step_rest(KEY_REFUSE);
    }
    if (!view->waiting || resource_is_pausing(view->resource))
        return step_rest(KEY_HOLD);
    return step_act(KEY_HOLD, KEY_RESUME, view->now + pool_sandbox_default_timeout(&view->pool->sandbox));
}

struct key_step key_decide(const struct key_view *view, struct refusal *refusal)
{
    const struct resource *resource = view->resource;
    if (!resource)
        return step_when_absent(view);
    if (resource->sandbox)
        return step_for_sandbox(view, refusal);
    if (waiting_is_futile(view, refusal))
        return step_rest(KEY_REFUSE);
    if (resource->status.phase == RESOURCE_CLOSING || resource->status.phase == RESOURCE_RELEASED)
        return step_when_closed(view);
    if (key_is_unwanted(resource))
        return step_when_abandoned(view);
    if (is_deserted(view))
        return step_when_deserted(view);
    return step_record(view, view->now < safe_until(view) && key_is_awake(view) ? KEY_FORWARD : KEY_HOLD);
}
