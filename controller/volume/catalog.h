/* Finds volumes by name and by key, and the pods that have them. Objects are borrowed until the loop next runs. */
#pragma once

#include "controller/volume/decide.h"

struct volume_catalog;

/* Takes the options' callbacks and their context. */
struct volume_catalog *volume_catalog_start(const struct runtime *runtime, struct optional_cache_options options);
void volume_catalog_free(struct volume_catalog *catalog);
/* The answers about volumes can be relied on only while this is CACHE_READY. */
enum cache_access volume_catalog_access(const struct volume_catalog *catalog);
struct informer *volume_catalog_cache(const struct volume_catalog *catalog);

/* Visits the volumes that name a key, by their label or by their annotation. Takes NULL for the id. */
void volume_catalog_each(const struct volume_catalog *catalog, const char *key_id,
                         void (*visit)(void *context, const void *volume), void *context);
struct volume_census volume_catalog_census(const struct volume_catalog *catalog, const char *key_id);
/* A pod that has the volume of this `namespace/name`, in any phase; or NULL. */
const struct pod *volume_catalog_occupant(const struct volume_catalog *catalog, const char *volume_key);
