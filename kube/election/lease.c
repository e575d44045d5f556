#include "kube/election/lease.h"

#include "base/log.h"
#include "base/text.h"

#define HANDED_ON "berth.dev/handed-on"
/* How client-go marks a released Lease too. */
#define RELEASED_SECONDS 1

static bool decode(struct object *object, const cJSON *json, UNUSED struct error *error)
{
    struct lease *lease = (struct lease *)object;
    const cJSON *annotations = json_at(json, "metadata", "annotations");
    lease->holder = json_copy_string(json_at(json, "spec", "holderIdentity"));
    int seconds = json_int(json_at(json, "spec", "leaseDurationSeconds"), 0);
    lease->lasts = MAX(seconds * SECOND, LEASE_DURATION);
    lease->transitions = json_int(json_at(json, "spec", "leaseTransitions"), 0);
    text_to_integer(json_string(json_at(annotations, HANDED_ON), ""), &lease->handed_on);
    lease->released = !lease->holder && seconds == RELEASED_SECONDS;
    return true;
}

static void destroy(struct object *object)
{
    free(((struct lease *)object)->holder);
}

const struct object_type lease_type = {"coordination.k8s.io/v1", "Lease", "leases",
                                       sizeof(struct lease),     decode,  destroy};

cJSON *lease_write(const struct lease *current, const char *namespace, const char *name, const char *holder,
                   int64_t handed_on, instant wall)
{
    cJSON *json = object_new_json(&lease_type, namespace, name);
    cJSON *metadata = json_member(json, "metadata");
    cJSON *annotations = json_member(metadata, "annotations");
    cJSON *spec = json_member(json, "spec");
    json_set_string(annotations, HANDED_ON, log_number(handed_on).text);
    if (current)
        json_set_string(metadata, "resourceVersion", current->object.version);
    json_set_string(spec, "holderIdentity", holder ? holder : "");
    json_set_integer(spec, "leaseDurationSeconds", holder ? LEASE_DURATION / SECOND : RELEASED_SECONDS);
    json_set_string(spec, "renewTime", time_format_micro(wall).text);
    if (holder && !(current && text_equal(current->holder, holder))) {
        json_set_string(spec, "acquireTime", time_format_micro(wall).text);
        json_set_integer(spec, "leaseTransitions", current ? (current->transitions + 1) % INT32_MAX : 0);
    }
    return json;
}

instant lease_free_at(const struct lease_view *view)
{
    const struct lease *lease = view->lease;
    if (!lease)
        return view->vanished_if_held ? view->changed_at + LEASE_DURATION : 0;
    if (lease->released || text_equal(lease->holder, view->identity))
        return 0;
    /* Someone may have cleared the holder, which leads until it notices. So only a Lease that was never held is free.
     */
    if (!lease->holder && !lease->transitions && !lease->handed_on && !view->vanished_if_held)
        return 0;
    return view->changed_at + lease->lasts;
}
