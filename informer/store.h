/* An informer's objects, their indexes and their subscribers. Every change keeps the three in step. */
#pragma once

#include "informer/informer.h"

struct store {
    struct process *process;
    struct map objects;
    struct list indexes, subscriptions;
};

static inline const struct object *store_get(const struct store *store, const char *key)
{
    return map_get(&store->objects, key, struct object, node);
}

/* Takes the caller's reference. */
void store_put(struct store *store, struct object *object);
/* Does nothing if there is no such object. */
void store_remove(struct store *store, const char *key);
/* Whether the store has the very object and version that this JSON describes. Sets `key` in any case. */
bool store_holds(const struct store *store, const cJSON *json, struct object_key *key);
struct informer_index *store_index(struct store *store, const char *(*value_of)(const void *object));
/* Tells no subscriber. */
void store_free(struct store *store);
