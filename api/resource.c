#include "api/resource.h"

#include "api/ledger.h"
#include "api/names.h"
#include "base/shared_text.h"
#include "base/text.h"

#include <stdio.h>

#define CACHED_PAYLOAD_LIMIT ((size_t)4 * 1024)

static const char *const phase_names[] = {"Pending", "Constructing", "Ready", "Closing", "Released"};

const char *resource_phase_name(enum resource_phase phase)
{
    return phase_names[phase];
}

bool reason_is_unusable_volume(const char *reason)
{
    return text_list_has(REASON_VOLUME_TERMINATING "," REASON_VOLUME_LOST "," REASON_VOLUME_DOUBLED
                                                   "," REASON_VOLUME_INVALID "," REASON_VOLUMES_FORBIDDEN,
                         reason);
}

bool key_valid(struct slice key, struct error *error)
{
    if (!key.length || key.length > KEY_MAX_LENGTH)
        return error_set(error, "a key must have 1 to %d bytes, not %zu", KEY_MAX_LENGTH, key.length);
    if (!utf8_valid(key))
        return error_set(error, "a key must be UTF-8");
    const unsigned char *bytes = (const unsigned char *)key.data;
    for (size_t i = 0; i < key.length; i++) {
        bool high_control = bytes[i] == 0xc2 && bytes[i + 1] < 0xa0;
        if (bytes[i] < ' ' || bytes[i] == 0x7f || high_control)
            return error_set(error, "a key must not hold control characters");
    }
    return true;
}

struct resource_name resource_name(const char *pool, const char *key)
{
    struct resource_name name;
    char *at = mempcpy(name.text, pool, strnlen(pool, 63));
    *at++ = '.';
    struct slice text = slice_of(key);
    if (text_is_dns_label(text))
        memcpy(at, key, text.length + 1);
    else
        snprintf(at, 64, "h.%.32s", sha256_hex(text).text);
    return name;
}

static char *share_unless_empty(const cJSON *json)
{
    const char *text = json_string(json, "");
    return *text ? text_share(text) : NULL;
}

static void decode_status(struct resource_status *status, const cJSON *object)
{
    const cJSON *json = json_at(object, "status");
    *status = (struct resource_status){
        .restarts = json_int(json_at(json, "restarts"), 0),
        .instance = share_unless_empty(json_at(json, "instance")),
        .instance_uid = share_unless_empty(json_at(json, "instanceUID")),
        .volume = share_unless_empty(json_at(json, "volume")),
        .epoch = epoch_decode(json_at(json, "epoch")),
        .observed_generation = json_integer(json_at(json, "observedGeneration"), 0),
        .bound_at = json_time(json_at(json, "boundAt")),
        .closing_at = json_time(json_at(json, "closingAt")),
        .idle_checked_at = json_time(json_at(json, "idleCheckedAt")),
        .retry_at = json_time(json_at(json, "retryAt")),
        .closed_activity = json_time(json_at(json, "closedActivity")),
        .unanswered_checks = json_int(json_at(json, "unansweredChecks"), 0),
        .failures = json_int(json_at(json, "failures"), 0),
    };
    /* A leader of version 0.1.0 leaves the record of an earlier binding in place. */
    if (epoch_decode(json_at(json, "containersEpoch")) == status->epoch)
        status->containers = share_unless_empty(json_at(json, "containers"));
    for (size_t i = 0; i < ARRAY_LENGTH(phase_names); i++) {
        if (json_is(json_at(json, "phase"), phase_names[i]))
            status->phase = (enum resource_phase)i;
    }
    condition_decode(&status->ready, object, "Ready");
}

static void set_unless_zero(cJSON *json, const char *name, int64_t number)
{
    if (number)
        json_set_integer(json, name, number);
    else
        json_set_string(json, name, NULL);
}

cJSON *resource_status_json(const struct resource *resource, const struct resource_status *status,
                            struct condition ready, instant wall)
{
    cJSON *json = cJSON_CreateObject();
    json_set_string(json, "phase", phase_names[status->phase]);
    json_set_string(json, "instance", status->instance);
    json_set_string(json, "instanceUID", status->instance_uid);
    json_set_string(json, "volume", status->volume);
    json_set_string(json, "containers", status->containers);
    json_set_integer(json, "observedGeneration", resource->object.generation);
    set_unless_zero(json, "epoch", status->epoch);
    set_unless_zero(json, "containersEpoch", status->containers ? status->epoch : 0);
    set_unless_zero(json, "restarts", status->restarts);
    set_unless_zero(json, "unansweredChecks", status->unanswered_checks);
    set_unless_zero(json, "failures", status->failures);
    json_set_time(json, "boundAt", status->bound_at);
    json_set_time(json, "closingAt", status->closing_at);
    json_set_time(json, "idleCheckedAt", status->idle_checked_at);
    json_set_time(json, "retryAt", status->retry_at);
    json_set_time(json, "closedActivity", status->closed_activity);
    condition_append(json, "Ready", ready, &resource->status.ready, resource->object.generation, wall);
    return json;
}

/* For most keys this is the key, which then needs no copy. */
static char *name_after_pool(const struct object *object)
{
    char *dot = strchrnul(object->name, '.');
    return *dot ? dot + 1 : dot;
}

static bool decode(struct object *object, const cJSON *json, struct error *error)
{
    struct resource *resource = (struct resource *)object;
    const cJSON *spec = json_at(json, "spec");
    const char *pool = json_string(json_at(spec, "pool"), "");
    instant renewed_at = json_time(json_at(json, "metadata", "annotations", ANNOTATION_LAST_ACTIVE));
    resource->pool_key = text_share(object_key(object->namespace, pool).text);
    const char *key = json_string(json_at(spec, "key"), "");
    resource->key = text_equal(key, name_after_pool(object)) ? name_after_pool(object) : text_copy(key);
    resource->last_active = renewed_at > 0 ? renewed_at : object->created_at;
    resource->abandoned =
        json_time(json_at(json, "metadata", "annotations", ANNOTATION_ABANDONED)) >= MAX(resource->last_active, 1);
    resource->delete_when_idle = json_is(json_at(spec, "whenIdle"), "Delete");
    if (cJSON_GetArraySize(json_at(json, "metadata", "ownerReferences")) == 1)
        resource->owner_uid = text_share(object_owner_uid(json, &pool_type));
    resource->sandbox = sandbox_decode(json_at(spec, "sandbox"));
    resource->payload_omitted = strlen(json_string(json_at(spec, "payload"), "")) > CACHED_PAYLOAD_LIMIT;
    if (!resource->payload_omitted)
        json_bytes(json_at(spec, "payload"), &resource->payload);
    decode_status(&resource->status, json);
    /* A gateway may give a key up just as it is bound. That mark counts only for a key that has never been bound. */
    resource->abandoned &= !resource->status.epoch;

    if (!key_valid(slice_of(resource->key), error))
        return error_set(error, "spec.key: %s", error->message);
    if (!text_equal(object->name, resource_name(pool, resource->key).text))
        return error_set(error, "metadata.name must be %s", resource_name(pool, resource->key).text);
    return json_duration(json_at(spec, "idleTimeout"), &resource->idle_timeout) ||
           error_set(error, "spec.idleTimeout is not a duration");
}

static void destroy(struct object *object)
{
    struct resource *resource = (struct resource *)object;
    text_unshare(resource->pool_key);
    text_unshare(resource->owner_uid);
    if (resource->key != name_after_pool(object))
        free(resource->key);
    free(resource->sandbox);
    buffer_free(&resource->payload);
    text_unshare(resource->status.instance);
    text_unshare(resource->status.instance_uid);
    text_unshare(resource->status.volume);
    text_unshare(resource->status.containers);
    condition_destroy(&resource->status.ready);
}

const struct object_type resource_type = {
    BERTH_API_VERSION, "KeyedResource", "keyedresources", sizeof(struct resource), decode, destroy,
};

struct object_key resource_cache_key(const struct pool *pool, const char *key)
{
    return object_key(pool->object.namespace, resource_name(pool->object.name, key).text);
}

duration resource_idle_timeout(const struct resource *resource, const struct pool *pool)
{
    return resource->idle_timeout ? resource->idle_timeout : pool->keys.idle_timeout;
}

bool resource_is_woken(const struct resource *resource)
{
    return resource->sandbox ? resource->sandbox->state == SANDBOX_RUNNING
                             : resource->last_active > resource->status.closed_activity;
}

bool resource_is_pausing(const struct resource *resource)
{
    return resource->sandbox && resource->sandbox->state == SANDBOX_PAUSED && resource->status.phase < RESOURCE_CLOSING;
}

static void set_activity(cJSON *json, instant active_at)
{
    json_set_time(json_member(json_member(json, "metadata"), "annotations"), ANNOTATION_LAST_ACTIVE, active_at);
}

cJSON *resource_new_json(const struct pool *pool, const char *key, instant active_at)
{
    cJSON *json = object_new_json(&resource_type, pool->object.namespace, resource_name(pool->object.name, key).text);
    object_set_owner(json, &pool->object);
    set_activity(json, active_at);
    cJSON *spec = json_member(json, "spec");
    json_set_string(spec, "pool", pool->object.name);
    json_set_string(spec, "key", key);
    json_set_string(spec, "whenIdle", "Delete");
    return json;
}

cJSON *resource_renewal_json(const struct resource *resource, instant active_at)
{
    cJSON *json = cJSON_CreateObject();
    json_set_string(json_member(json, "metadata"), "resourceVersion", resource->object.version);
    set_activity(json, active_at);
    return json;
}

cJSON *resource_abandonment_json(const struct resource *resource)
{
    cJSON *json = cJSON_CreateObject();
    cJSON *metadata = json_member(json, "metadata");
    json_set_string(metadata, "resourceVersion", resource->object.version);
    /* The mark holds the last activity that the gateway saw, so any later activity cancels it. */
    json_set_time(json_member(metadata, "annotations"), ANNOTATION_ABANDONED, resource->last_active);
    return json;
}

const char *resource_pool_key(const void *resource)
{
    return ((const struct resource *)resource)->pool_key;
}
