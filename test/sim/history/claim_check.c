/* G4: a claim never lands on a pod that is leaving, and a key that leaves in order keeps its open requests. */
#include "test/sim/history/check.h"

static cJSON *parse_claims(const struct api_object *pod)
{
    return json_parse(slice_of(stored_text(pod, "metadata", "annotations", "berth.dev/claims")));
}

static bool lists(const cJSON *claims, const char *key)
{
    json_for_each(claim, claims) {
        if (text_equal(json_string(json_at(claim, "key"), ""), key))
            return true;
    }
    return false;
}

static void check_claims(struct check *check, const struct api_change *change)
{
    if (!stored_deleting(change->before) && !stored_draining(change->before))
        return;
    AUTO_JSON cJSON *before = parse_claims(change->before);
    AUTO_JSON cJSON *after = parse_claims(change->after);
    json_for_each(claim, after) {
        const char *key = json_string(json_at(claim, "key"), "");
        if (!lists(before, key))
            violate(check->world, "G4", "%s is claimed for %s although it is leaving", change->after->name, key);
    }
}

/* When the time for open requests is up, as keys.md tells it. */
static instant requests_end_at(const struct pod_record *pod)
{
    duration patience = pool_duration(pod->pool, "scaling", "drainTimeout") / 2;
    instant end = pod->drained_at ? pod->drained_at + patience : NEVER;
    patience = pool_spec(pod->pool, "keys", "close")
                   ? pool_duration(pod->pool, "keys", "closeWindow") / 2
                   : stored_number(pod->object, "metadata", "deletionGracePeriodSeconds") * SECOND;
    /* The time of a deletion is stored in whole seconds. */
    return pod->deleted_at ? MIN(end, pod->deleted_at + patience - SECOND) : end;
}

static void check_requests(struct check *check, const struct api_object *resource)
{
    struct world *world = check->world;
    const struct pod_record *pod = records_pod(check->records, stored_text(resource, "status", "instanceUID"));
    if (world->now + records_skew(check->records) >= requests_end_at(pod) || pod->crashed_at ||
        pod->pool->created_at > pod->created_at || !pod->pool->present ||
        troubled(world, KINDS_CALL | KIND(LOST_NODE), pod->name, world->now - MINUTE))
        return;
    list_for_each(work, &pod->open, struct work, node) {
        if (work->kind == WORK_REQUEST && !work->long_lived &&
            work->epoch == stored_number(resource, "status", "epoch") &&
            !troubled(world, KINDS_CONTROL, host_name(work->sender), world->now - MINUTE))
            violate(world, "G4", "%s is closed under the request %d", work->key, work->script.id);
    }
}

static void changed(struct check *check, const struct api_change *change, const struct api_object *object)
{
    if (!change->author || !change->before || !change->after)
        return;
    if (stored_is(object, "pods"))
        check_claims(check, change);
    else if (!stored_phase_is(change->before, "Closing") && stored_phase_is(object, "Closing") &&
             text_equal(stored_condition(object, "Ready", "reason"), "InstanceLeaving"))
        check_requests(check, object);
}

struct check *claim_check_new(struct records *records)
{
    struct check *check = world_new(records->world, struct check);
    check->changed = changed;
    return check;
}
