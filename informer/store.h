/* An informer's objects and their version. Each change updates the indexes, and then tells the subscribers. */
#pragma once

#include "base/process.h"
#include "informer/index.h"
#include "informer/subscription.h"

struct store;

struct store *store_new(struct process *process);
/* Tells no subscriber. */
void store_free(struct store *store);

size_t store_count(const struct store *store);
const struct object *store_get(const struct store *store, const char *key);
/* The object after `object`; the first for NULL. Removing an object leaves the order of the others alone. */
const struct object *store_next(const struct store *store, const struct object *object);
bool store_scan(const struct store *store, struct map_scan *scan);
/* The object that has the very UID and version of this JSON, or NULL. */
const struct object *store_match(const struct store *store, const cJSON *json);
/* "" until it is first set. */
const char *store_version(const struct store *store);
/* Whether it has a version, and that is this one or later. */
bool store_reached(const struct store *store, const char *version);

/* Takes the caller's reference. */
void store_put(struct store *store, struct object *object);
/* Does nothing if there is no such object. */
void store_remove(struct store *store, const char *key);
void store_set_version(struct store *store, const char *version);

/* The store owns the index, and the same function gives the same one. */
struct informer_index *store_index(struct store *store, const char *(*value_of)(const void *object));
void store_subscribe(struct store *store, struct informer_subscription *subscription,
                     void (*changed)(void *context, const void *before, const void *after), void *context);
