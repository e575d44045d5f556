/* Wakes a key as a request would, and closes it with the one write that loses least. */
#include "cli/decide/key_steps.h"

#include "base/text.h"
#include "cli/decide/pool_verdict.h"

#define LONGEST_RENEWAL_PERIOD (10 * SECOND)

static enum wake_action refuse(struct error *words, const char *why)
{
    error_set(words, "%s", why);
    return WAKE_REFUSE;
}

static enum wake_action wake_when_absent(const struct pool *pool, struct error *words)
{
    if (pool->sandbox.present)
        return refuse(words, "there is no such sandbox, and only the sandbox API makes one");
    if (!pool->keys.create_on_request)
        return refuse(words, "it is not declared, and the pool has keys.create: Never");
    return WAKE_CREATE;
}

static enum wake_action wake_when_stopped(const struct wake_view *view, struct error *words)
{
    const struct sandbox *sandbox = view->resource->sandbox;
    if (sandbox_has_ended(sandbox))
        return refuse(words, "the sandbox has ended");
    if (view->recorded)
        return refuse(words, "the sandbox was paused again");
    if (!view->explicit && !sandbox->resumes_on_request)
        return refuse(words, "the sandbox is paused, and does not resume on request. `kubectl berth wake` resumes it");
    error_set(words, "the sandbox is still pausing");
    return resource_is_pausing(view->resource) ? WAKE_WAIT : WAKE_RESUME;
}

bool wake_is_futile(const struct resource *resource)
{
    const struct resource_status *status = &resource->status;
    const char *reason = status->ready.reason;
    return status->ready.present && status->phase != RESOURCE_RELEASED &&
           (text_list_has(REASON_CONSTRUCT_FAILED "," REASON_INVALID, reason) || reason_is_unusable_volume(reason));
}

enum wake_action wake_decide(const struct wake_view *view, struct error *words)
{
    const struct resource *resource = view->resource;
    if (view->lifetime && !view->pool->sandbox.present)
        return refuse(words, "--duration is for sandboxes. Any other key stays until it is idle");
    if (view->lifetime > view->pool->sandbox.max_timeout)
        return refuse(words, "--duration is longer than the pool's sandbox.maxTimeout");
    if (!resource)
        return wake_when_absent(view->pool, words);
    const struct condition *ready = &resource->status.ready;
    if (resource->object.error)
        return refuse(words, resource->object.error);
    if (resource->object.deleting) {
        error_set(words, "its KeyedResource is being deleted");
        return WAKE_WAIT;
    }
    if (sandbox_is_stopped(resource->sandbox))
        return wake_when_stopped(view, words);
    if (resource->sandbox && view->lifetime && !view->recorded &&
        resource->sandbox->ends_at < view->now + view->lifetime)
        return WAKE_RESUME;
    bool due = view->now - resource->last_active >= wake_renewal_period(view->pool, resource);
    if (!resource->sandbox && (!view->recorded || key_is_closed(resource) || due))
        return WAKE_RENEW;
    if (resource->status.phase == RESOURCE_READY && ready->holds)
        return WAKE_READY;
    if (pool_never_starts(view->pool, words))
        return WAKE_REFUSE;
    if (ready->present)
        error_set(words, "%s: %s", ready->reason, ready->message);
    else
        error_set(words, "no controller has seen the key yet");
    return wake_is_futile(resource) ? WAKE_REFUSE : WAKE_WAIT;
}

instant wake_activity(const struct resource *resource, instant now)
{
    return MAX(now, MAX(resource->last_active, resource->status.closed_activity) + 1);
}

duration wake_renewal_period(const struct pool *pool, const struct resource *resource)
{
    duration idle_timeout = resource ? resource_idle_timeout(resource, pool) : pool->keys.idle_timeout;
    return MAX(MIN(idle_timeout / 4, LONGEST_RENEWAL_PERIOD), SECOND / 10);
}

enum shut_action shut_decide(const struct resource *resource, bool force, struct error *words)
{
    if (!resource || resource->object.deleting || sandbox_is_stopped(resource->sandbox))
        return SHUT_ALREADY;
    if (resource->sandbox && resource->status.volume)
        return SHUT_PAUSE;
    if (resource->sandbox) {
        error_set(words, "it is a sandbox without a volume, so closing ends it and loses its files. --force does that");
        return force ? SHUT_END : SHUT_REFUSE;
    }
    if (force || (resource->delete_when_idle && resource->owner_uid))
        return SHUT_DELETE;
    if (key_is_closed(resource))
        return SHUT_ALREADY;
    error_set(words, "it is declared, and closing deletes the KeyedResource %s with its settings. --force does that",
              resource->object.name);
    return SHUT_REFUSE;
}

bool key_is_closed(const struct resource *resource)
{
    return resource->status.phase >= RESOURCE_CLOSING && !resource_is_woken(resource);
}

const char *key_state_name(const struct resource *resource)
{
    if (sandbox_is_stopped(resource->sandbox))
        return sandbox_has_ended(resource->sandbox) ? "Ended" : "Paused";
    return resource_phase_name(resource->status.phase);
}
