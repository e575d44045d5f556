/*
 * An ActivityRecord: the activity of many keys, which one gateway has recorded in one write. It never changes, and the
 * leader deletes it once all of it has expired.
 */
#pragma once

#include "base/object.h"

#define ACTIVITY_MAX_KEYS 5000

/* Both are since 1970. Zeroed, it says nothing. */
struct activity {
    instant active_at;
    instant expires_at; /* the key is not idle before this, whatever becomes of its idleTimeout */
};

struct activity_entry {
    uint64_t key; /* from activity_key */
    struct activity activity;
};

struct activity_record {
    struct object object;
    instant expires_at; /* the last of its entries' */
    char *entries;      /* as they are stored, in the order of their keys */
    size_t count;
};

extern const struct object_type activity_record_type;

/* Stands for one KeyedResource, and tells nothing of its key. */
uint64_t activity_key(const char *resource_uid);
/* The body that creates a record. */
cJSON *activity_record_json(const char *namespace, const char *name, const struct activity_entry *entries,
                            size_t count);
/* Raises both of `activity`'s times to what the record has for this key, if anything. */
void activity_record_look_up(const struct activity_record *record, uint64_t key, struct activity *activity);
