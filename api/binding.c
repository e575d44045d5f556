/* Judges a key's binding from its KeyedResource and its Pod. */
#include "api/binding.h"

#include "base/text.h"

const struct claim *binding_early_claim(const struct resource *resource, const struct pod *pod)
{
    if (!resource || !pod || resource->status.phase != RESOURCE_PENDING)
        return NULL;
    /* The newest claims come last. */
    for (int i = pod->ledger.claim_count; i--;) {
        const struct claim *claim = &pod->ledger.claims[i];
        if (text_equal(claim->key, resource->key))
            return claim->open && text_equal(claim->resource_uid, resource->object.uid) &&
                           claim->epoch > resource->status.epoch
                       ? claim
                       : NULL;
    }
    return NULL;
}

static bool app_is_unchanged(const char *containers, int restarts, const struct pod *pod, const struct pool *pool)
{
    if (app_change_since(pod, containers, restarts) != APP_UNCHANGED)
        return false;
    if (containers || pod->ready || !pool)
        return true;
    /* Without a record, a restart shows only once the new container has started. */
    struct app_census census = app_census(pod, pool);
    return census.stopped == census.ended;
}

bool binding_is_live(const struct resource *resource, const struct pod *pod, const struct pool *pool)
{
    if (!resource || resource->object.deleting || sandbox_is_stopped(resource->sandbox) || !pod || !pod->ip ||
        pod->stopped || pod_is_leaving(pod))
        return false;
    const struct resource_status *status = &resource->status;
    if (status->phase == RESOURCE_READY)
        return text_equal(pod->object.uid, status->instance_uid) &&
               app_is_unchanged(status->containers, status->restarts, pod, pool);
    const struct claim *claim = binding_early_claim(resource, pod);
    return claim && app_is_unchanged(claim->containers, claim->restarts, pod, pool);
}

bool binding_has_ended(const struct resource *resource, int64_t epoch)
{
    return !resource || resource->status.phase != RESOURCE_READY || resource->status.epoch != epoch;
}
