/* Reads and writes what a PersistentVolumeClaim says of its key. */
#include "api/volume.h"

#include "api/names.h"
#include "base/shared_text.h"
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

/* A hash that was typed in upper case, or with more digits, still means the same key. */
static struct key_id id_of_hash(const char *pool_key, const char *hash)
{
    struct key_id id;
    snprintf(id.text, sizeof id.text, "%.127s.%.*s", pool_key, KEY_HASH_LENGTH, hash);
    for (char *at = id.text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return id;
}

struct key_id key_id(const char *pool_key, const char *key)
{
    return id_of_hash(pool_key, sha256_hex(slice_of(key)).text);
}

static enum volume_phase decode_phase(const cJSON *json)
{
    const char *phase = json_string(json_at(json, "status", "phase"), "");
    return text_equal(phase, "Bound") ? VOLUME_BOUND : text_equal(phase, "Lost") ? VOLUME_LOST : VOLUME_PENDING;
}

/* A stamp counts only on the object, and for the key, that it was made for. */
static char *stamp_subject(const struct volume *volume)
{
    return text_format("%s.%s", volume->object.uid, object_key_name(volume->key_id));
}

static bool decode(struct object *object, const cJSON *json, struct error *error)
{
    struct volume *volume = (struct volume *)object;
    const cJSON *labels = json_at(json, "metadata", "labels");
    const cJSON *annotations = json_at(json, "metadata", "annotations");
    const char *hash = json_string(json_at(labels, LABEL_KEY_HASH), NULL);
    volume->pool_key = text_share(object_key(object->namespace, json_string(json_at(labels, LABEL_POOL), "")).text);
    volume->key_id = hash ? text_copy(id_of_hash(volume->pool_key, hash).text) : NULL;
    volume->key = json_copy_string(json_at(annotations, ANNOTATION_KEY));
    volume->spare_of = hash || volume->key ? NULL : json_copy_string(json_at(labels, LABEL_SPARE_OF));
    volume->woken_for = json_copy_string(json_at(annotations, ANNOTATION_WOKEN_FOR));
    volume->phase = decode_phase(json);
    volume->stamped = json_at(annotations, ANNOTATION_CLOSED_AT) != NULL;
    AUTO_FREE char *subject = hash && volume->stamped ? stamp_subject(volume) : NULL;
    if (json_is(json_at(annotations, ANNOTATION_CLOSED_FOR), subject))
        volume->closed_at = json_time(json_at(annotations, ANNOTATION_CLOSED_AT));
    if (!volume->key)
        return true;
    struct key_id named = key_id(volume->pool_key, volume->key);
    if (text_equal(named.text, volume->key_id))
        return true;
    volume->rival_id = text_copy(named.text);
    return error_set(error, "for the key in its annotation " ANNOTATION_KEY ", its label " LABEL_KEY_HASH " must be %s",
                     strrchr(named.text, '.') + 1);
}

static void destroy(struct object *object)
{
    struct volume *volume = (struct volume *)object;
    text_unshare(volume->pool_key);
    free(volume->key_id);
    free(volume->key);
    free(volume->rival_id);
    free(volume->spare_of);
    free(volume->woken_for);
}

const struct object_type volume_type = {
    "v1", "PersistentVolumeClaim", "persistentvolumeclaims", sizeof(struct volume), decode, destroy,
};

/* Differs for each wake, so that its write changes the volume even if there is no stamp to clear. */
static char *wake_name(const struct resource *resource)
{
    return text_format("%s.%" PRId64, resource->object.uid, resource->status.epoch);
}

bool volume_is_open_for(const struct volume *volume, const struct resource *resource)
{
    AUTO_FREE char *wake = wake_name(resource);
    return !volume->stamped && text_equal(volume->woken_for, wake);
}

static void set_metadata(cJSON *json, const char *section, const char *name, const char *value)
{
    json_set_string(json_member(json_member(json, "metadata"), section), name, value);
}

cJSON *volume_new_json(const struct pool *pool, const struct object *pod)
{
    cJSON *json = object_new_json(&volume_type, pod->namespace, pod->name);
    set_metadata(json, "labels", LABEL_POOL, pool->object.name);
    set_metadata(json, "labels", LABEL_SPARE_OF, pod->uid);
    json_set(json, "spec", json_parse(slice_of(pool->keys.volume.spec)));
    return json;
}

static cJSON *holder_json(const char *key, const char *pod_uid)
{
    cJSON *json = cJSON_CreateObject();
    struct sha256_hex hash = sha256_hex(slice_of(key));
    hash.text[KEY_HASH_LENGTH] = '\0';
    set_metadata(json, "labels", LABEL_KEY_HASH, key ? hash.text : NULL);
    set_metadata(json, "labels", LABEL_SPARE_OF, pod_uid);
    set_metadata(json, "annotations", ANNOTATION_KEY, key);
    return json;
}

cJSON *volume_adoption_json(const char *key)
{
    return holder_json(key, NULL);
}

cJSON *volume_return_json(const char *pod_uid)
{
    return holder_json(NULL, pod_uid);
}

cJSON *volume_opening_json(const struct resource *resource)
{
    cJSON *json = holder_json(resource->key, NULL);
    AUTO_FREE char *wake = wake_name(resource);
    set_metadata(json, "annotations", ANNOTATION_WOKEN_FOR, wake);
    set_metadata(json, "annotations", ANNOTATION_CLOSED_AT, NULL);
    set_metadata(json, "annotations", ANNOTATION_CLOSED_FOR, NULL);
    return json;
}

cJSON *volume_stamp_json(const struct volume *volume, instant closed_at)
{
    cJSON *json = cJSON_CreateObject();
    set_metadata(json, "annotations", ANNOTATION_WOKEN_FOR, NULL);
    set_metadata(json, "annotations", ANNOTATION_CLOSED_AT, time_format(closed_at).text);
    AUTO_FREE char *subject = stamp_subject(volume);
    set_metadata(json, "annotations", ANNOTATION_CLOSED_FOR, subject);
    return json;
}

const char *volume_key_id(const void *volume)
{
    return ((const struct volume *)volume)->key_id;
}

const char *volume_rival_id(const void *volume)
{
    return ((const struct volume *)volume)->rival_id;
}
