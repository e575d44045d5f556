#include "base/object.h"

#include "base/text.h"

#include <stdio.h>

struct object *object_decode(const struct object_type *type, const cJSON *json)
{
    const cJSON *metadata = json_at(json, "metadata");
    const char *name = json_string(json_at(metadata, "name"), NULL);
    const char *namespace = json_string(json_at(metadata, "namespace"), "");
    const char *uid = json_string(json_at(metadata, "uid"), "");
    const char *version = json_string(json_at(metadata, "resourceVersion"), "");
    if (!name)
        return NULL;

    /* One allocation: the struct, then its identifying strings. The name is the tail of the key. */
    size_t namespace_size = strlen(namespace) + 1;
    struct object *object =
        memory_zeroed(type->size + 2 * namespace_size + strlen(name) + strlen(uid) + strlen(version) + 3);
    char *cursor = (char *)object + type->size;
    object->key = text_place(&cursor, namespace);
    cursor[-1] = '/';
    object->name = text_place(&cursor, name);
    object->namespace = text_place(&cursor, namespace);
    object->uid = text_place(&cursor, uid);
    object->version = text_place(&cursor, version);
    object->type = type;
    object->generation = json_integer(json_at(metadata, "generation"), 0);
    object->created_at = json_time(json_at(metadata, "creationTimestamp"));
    object->deleting = json_at(metadata, "deletionTimestamp") != NULL;
    object->references = 1;

    struct error error;
    if (type->decode && !type->decode(object, json, &error))
        object->error = text_copy(error.message);
    return object;
}

const void *object_retain(const void *object)
{
    if (object)
        ((struct object *)object)->references++;
    return object;
}

void object_release(const void *object)
{
    struct object *owned = (struct object *)object;
    if (!owned || --owned->references)
        return;
    if (owned->type->destroy)
        owned->type->destroy(owned);
    free(owned->error);
    free(owned);
}

bool object_spec_changed(const struct object *before, const struct object *after)
{
    return !before || !after || before->generation != after->generation;
}

int version_compare(const char *a, const char *b)
{
    size_t a_length = strlen(a);
    size_t b_length = strlen(b);
    if (a_length != b_length)
        return a_length < b_length ? -1 : 1;
    return strcmp(a, b);
}

struct object_key object_key(const char *namespace, const char *name)
{
    struct object_key key;
    char *at = mempcpy(key.text, namespace, strnlen(namespace, 63));
    *at++ = '/';
    at = mempcpy(at, name, strnlen(name, 253));
    *at = '\0';
    return key;
}

const char *object_key_name(const char *key)
{
    return key ? strchr(key, '/') + 1 : NULL;
}

cJSON *object_new_json(const struct object_type *type, const char *namespace, const char *name)
{
    cJSON *json = cJSON_CreateObject();
    json_set_string(json, "apiVersion", type->api_version);
    json_set_string(json, "kind", type->kind);
    cJSON *metadata = json_member(json, "metadata");
    json_set_string(metadata, "name", name);
    json_set_string(metadata, "namespace", namespace);
    return json;
}

void object_set_owner(cJSON *json, const struct object *owner)
{
    cJSON *references = cJSON_CreateArray();
    cJSON *reference = json_append_object(references);
    json_set_string(reference, "apiVersion", owner->type->api_version);
    json_set_string(reference, "kind", owner->type->kind);
    json_set_string(reference, "name", owner->name);
    json_set_string(reference, "uid", owner->uid);
    json_set(reference, "controller", cJSON_CreateTrue());
    json_set(json_member(json, "metadata"), "ownerReferences", references);
}

const char *object_owner_uid(const cJSON *json, const struct object_type *type)
{
    json_for_each(reference, json_at(json, "metadata", "ownerReferences")) {
        if (json_is(json_at(reference, "kind"), type->kind) &&
            json_is(json_at(reference, "apiVersion"), type->api_version))
            return json_string(json_at(reference, "uid"), NULL);
    }
    return NULL;
}
