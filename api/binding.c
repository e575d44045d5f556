/* Judges a key's binding from its KeyedResource and its Pod. */
#include "api/binding.h"

#include "base/text.h"

static bool app_is_unchanged(const struct resource_status *status, const struct pod *pod, const struct pool *pool)
{
    if (app_change_since(pod, status->containers, status->restarts) != APP_UNCHANGED)
        return false;
    if (status->containers || pod->ready || !pool)
        return true;
    /* Without a record, a restart shows only once the new container has started. */
    struct app_census census = app_census(pod, pool);
    return census.stopped == census.ended;
}

bool binding_is_live(const struct resource *resource, const struct pod *pod, const struct pool *pool)
{
    return resource && resource->status.phase == RESOURCE_READY && !resource->object.deleting &&
           !sandbox_is_stopped(resource->sandbox) && pod &&
           text_equal(pod->object.uid, resource->status.instance_uid) && pod->ip && !pod->stopped &&
           !pod_is_leaving(pod) && app_is_unchanged(&resource->status, pod, pool);
}

bool binding_has_ended(const struct resource *resource, int64_t epoch)
{
    return !resource || resource->status.phase != RESOURCE_READY || resource->status.epoch != epoch;
}
