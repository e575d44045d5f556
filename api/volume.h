/*
 * A PersistentVolumeClaim that has the pool label. The code calls it a volume, because a claim is a ledger's entry.
 *
 * It is a key's if it names a key, and otherwise a spare's if it names a pod. Berth leaves any other alone. If
 * `object.error` is set, its label and its annotation disagree on the key, and Berth never writes to it.
 */
#pragma once

#include "api/resource.h"

#define KEY_HASH_LENGTH 32

enum volume_phase { VOLUME_PENDING, VOLUME_BOUND, VOLUME_LOST };

struct volume {
    struct object object;
    char *pool_key;    /* namespace/name, from the label */
    char *key_id;      /* of the key that its label names, or NULL */
    char *key;         /* from its annotation, or NULL */
    char *rival_id;    /* of that key, if the label names another or none; else NULL */
    char *spare_of;    /* the UID of its pod, unless it names a key; or NULL */
    char *woken_for;   /* the last wake that wrote to it, or NULL */
    instant closed_at; /* 0 without a stamp, and with one that was made for another object or key */
    enum volume_phase phase;
    bool stamped; /* it has a stamp, its own or not */
};

extern const struct object_type volume_type;

/* `namespace/pool.hash`: a key as far as a volume's labels tell it. */
struct key_id {
    char text[63 + 1 + 63 + 1 + KEY_HASH_LENGTH + 1];
};

struct key_id key_id(const char *pool_key, const char *key);

/* Whether it was opened for the binding that this resource now waits for. */
bool volume_is_open_for(const struct volume *volume, const struct resource *resource);

/* The body that creates a spare's volume, which has its pod's name. */
cJSON *volume_new_json(const struct pool *pool, const struct object *pod);
/* The rest are merge patches. This one makes a spare's volume a key's. */
cJSON *volume_adoption_json(const char *key);
/* Undoes that. */
cJSON *volume_return_json(const char *pod_uid);
/* Clears the stamp, and notes the wake. */
cJSON *volume_opening_json(const struct resource *resource);
cJSON *volume_stamp_json(const struct volume *volume, instant closed_at);

/* For indexes. */
const char *volume_key_id(const void *volume);
const char *volume_rival_id(const void *volume);
