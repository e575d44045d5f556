#include "test/sim/core/stored.h"

#include "base/text.h"

bool stored_is(const struct api_object *object, const char *plural)
{
    return text_equal(object->kind->plural, plural);
}

bool stored_deleting(const struct api_object *object)
{
    return object && json_at(object->metadata, "deletionTimestamp");
}

duration duration_or_zero(const cJSON *json)
{
    duration length = 0;
    json_duration(json, &length);
    return length;
}

const char *stored_condition(const struct api_object *object, const char *type, const char *member)
{
    json_for_each(condition, stored_at(object, "status", "conditions")) {
        if (text_equal(json_string(json_at(condition, "type"), ""), type))
            return json_string(json_at(condition, member), "");
    }
    return "";
}

bool stored_draining(const struct api_object *pod)
{
    return text_equal(stored_text(pod, "metadata", "labels", "berth.dev/state"), "draining");
}

const char *stored_claim_name(const struct api_object *pod)
{
    return json_string(json_at(json_first(stored_at(pod, "spec", "volumes")), "persistentVolumeClaim", "claimName"),
                       "");
}

const char *stored_key_hash(const struct api_object *claim)
{
    return stored_text(claim, "metadata", "labels", "berth.dev/key-hash");
}

bool stored_phase_is(const struct api_object *object, const char *phase)
{
    return text_equal(stored_text(object, "status", "phase"), phase);
}

const cJSON *stored_owner(const struct api_object *object)
{
    return json_first(stored_at(object, "metadata", "ownerReferences"));
}

const char *stored_owner_uid(const struct api_object *object)
{
    return json_string(json_at(stored_owner(object), "uid"), "");
}

const char *stored_pool_label(const struct api_object *object)
{
    return stored_text(object, "metadata", "labels", "berth.dev/pool");
}

bool stored_finished(const struct api_object *object)
{
    return stored_phase_is(object, "Succeeded") || stored_phase_is(object, "Failed");
}

char *stored_pool_and_key(const struct api_object *resource)
{
    return text_format("%s/%s", stored_text(resource, "spec", "pool"), stored_text(resource, "spec", "key"));
}
