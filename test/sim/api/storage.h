/*
 * What etcd does for the API server: one counter of versions, objects in the order of their keys, and a history that
 * reaches back to the last compaction.
 *
 * Left out: limits on size, and the expiry of Events.
 */
#pragma once

#include "test/sim/api/object.h"

struct api_storage;

typedef void api_change_callback(void *context, const struct api_change *change);
/* False ends the walk. It must not write or compact. */
typedef bool api_visitor(void *context, const struct api_object *object);

/* `committed` hears each change once it can be read. */
struct api_storage *api_storage_new(size_t kind_count, api_change_callback *committed, void *context);
void api_storage_free(struct api_storage *storage);

int64_t api_storage_version(const struct api_storage *storage);
/* Of the last change to this kind, or of the last compaction if that is later. */
int64_t api_storage_kind_version(const struct api_storage *storage, const struct api_kind *kind);
/* The oldest version that can still be read. */
int64_t api_storage_oldest(const struct api_storage *storage);

/* The namespace is NULL or "" for a cluster-scoped kind. */
const struct api_object *api_storage_get(const struct api_storage *storage, const struct api_kind *kind,
                                         const char *namespace, const char *name);
/* Takes the reference over. The object must have the next version. */
void api_storage_put(struct api_storage *storage, const struct api_object *object, const void *author);
void api_storage_remove(struct api_storage *storage, const struct api_object *object, const void *author);

struct api_range {
    const struct api_kind *kind;
    const char *namespace; /* NULL for all */
    const char *after;     /* a key, or NULL to start with the first */
    int64_t version;
};

/* The objects as they were at that version, in the order of their keys. */
void api_storage_walk(const struct api_storage *storage, struct api_range range, api_visitor *visit, void *context);
/* The changes to a kind after a version, oldest first. */
void api_storage_replay(const struct api_storage *storage, const struct api_kind *kind, int64_t after,
                        api_change_callback *callback, void *context);
/* Forgets every change so far. */
void api_storage_compact(struct api_storage *storage);
