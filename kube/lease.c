#include "kube/lease.h"

#include "base/log.h"
#include "base/text.h"

#define HANDED_ON "berth.dev/handed-on"
#define RELEASED "berth.dev/released"

static bool decode(struct object *object, const cJSON *json, UNUSED struct error *error)
{
    struct lease *lease = (struct lease *)object;
    const cJSON *annotations = json_at(json, "metadata", "annotations");
    lease->holder = json_copy_string(json_at(json, "spec", "holderIdentity"));
    lease->lasts = MAX(json_int(json_at(json, "spec", "leaseDurationSeconds"), 0) * SECOND, LEASE_DURATION);
    lease->transitions = json_int(json_at(json, "spec", "leaseTransitions"), 0);
    text_to_integer(json_string(json_at(annotations, HANDED_ON), ""), &lease->handed_on);
    lease->released = !lease->holder && json_at(annotations, RELEASED);
    lease->orderly = lease->released && text_equal(json_string(json_at(annotations, RELEASED), ""), "true");
    return true;
}

static void destroy(struct object *object)
{
    free(((struct lease *)object)->holder);
}

const struct object_type lease_type = {"coordination.k8s.io/v1", "Lease", "leases",
                                       sizeof(struct lease),     decode,  destroy};

cJSON *lease_write(const struct lease *current, const char *namespace, const char *name, 
                   const struct lease_change *change, instant wall)
{
    const char *holder = change->holder;
    cJSON *json = object_new_json(&lease_type, namespace, name);
    cJSON *metadata = json_member(json, "metadata");
    cJSON *annotations = json_member(metadata, "annotations");
    cJSON *spec = json_member(json, "spec");
    json_set_string(annotations, HANDED_ON, log_number(change->handed_on).text);
    if (current) {
        json_set_string(metadata, "resourceVersion", current->object.version);
        json_set_string(annotations, RELEASED, holder ? NULL : change->orderly ? "true" : "abruptly");
    }
    json_set_string(spec, "holderIdentity", holder ? holder : "");
    json_set_integer(spec, "leaseDurationSeconds", LEASE_DURATION / SECOND);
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
    /* A holder that someone else struck out goes on until it notices, so only a Lease that was never held is free. */
    if (!lease->holder && !lease->transitions && !lease->handed_on && !view->vanished_if_held)
        return 0;
    return view->changed_at + lease->lasts;
}
