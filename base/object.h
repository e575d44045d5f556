/*
 * What every decoded Kubernetes object starts with. A kind's struct has a `struct object` as its first member.
 *
 * Objects never change once decoded, and are counted: keep one beyond the current callback with object_retain.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"
#include "base/map.h"

struct object;

struct object_type {
    const char *api_version, *kind, *plural;
    size_t size; /* of the kind's struct */
    /* Fills a zeroed struct. On failure the object stays as a stub: whatever was filled, and `error`. May be NULL. */
    bool (*decode)(struct object *object, const cJSON *json, struct error *error);
    /* Frees what decode allocated, however far it got. May be NULL. */
    void (*destroy)(struct object *object);
};

struct object {
    struct map_node node; /* the store's */
    const struct object_type *type;
    const char *key; /* namespace/name */
    const char *namespace, *name, *uid, *version;
    char *error; /* why it did not decode, or NULL */
    int64_t generation;
    instant created_at;
    unsigned references;
    bool deleting;
};

/* NULL only if the JSON has no name. The caller holds the one reference. */
struct object *object_decode(const struct object_type *type, const cJSON *json);
/* Both take NULL, and a pointer to any kind's struct. */
const void *object_retain(const void *object);
void object_release(const void *object);

/* Whether an event is more than a change of status or metadata. Either version may be NULL. */
bool object_spec_changed(const struct object *before, const struct object *after);

/* Orders resourceVersions of one resource type, as strcmp does. */
int version_compare(const char *a, const char *b);

/* Holds `namespace/name` for the longest of each, on the stack. */
struct object_key {
    char text[63 + 1 + 253 + 1];
};

struct object_key object_key(const char *namespace, const char *name);
/* The part of `namespace/name` after the slash. NULL gives NULL. */
const char *object_key_name(const char *key);
/* A body for creating an object: apiVersion, kind, name and namespace. */
cJSON *object_new_json(const struct object_type *type, const char *namespace, const char *name);
/* Makes `owner` the controller of the object or merge patch `json`. Deleting the owner is never blocked. */
void object_set_owner(cJSON *json, const struct object *owner);
/* The UID of the object's owner of this type, or NULL. */
const char *object_owner_uid(const cJSON *json, const struct object_type *type);
