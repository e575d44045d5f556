/* Keeps the cache of volumes, and indexes over it and over the pods. */
#include "controller/volume/catalog.h"

#include "api/names.h"

struct volume_catalog {
    struct optional_cache *cache;
    struct informer_index *by_key, *by_rival, *pods_by_volume;
};

struct volume_catalog *volume_catalog_start(const struct runtime *runtime, struct optional_cache_options options)
{
    struct volume_catalog *catalog = memory_new(struct volume_catalog);
    options.informer = (struct informer_options){&volume_type, runtime->namespace, LABEL_POOL};
    catalog->cache = optional_cache_start(runtime, options);
    catalog->by_key = informer_index(volume_catalog_cache(catalog), volume_key_id);
    catalog->by_rival = informer_index(volume_catalog_cache(catalog), volume_rival_id);
    catalog->pods_by_volume = informer_index(runtime->caches.pods, pod_volume_key);
    return catalog;
}

void volume_catalog_free(struct volume_catalog *catalog)
{
    optional_cache_free(catalog->cache);
    free(catalog);
}

enum cache_access volume_catalog_access(const struct volume_catalog *catalog)
{
    return optional_cache_access(catalog->cache);
}

struct informer *volume_catalog_cache(const struct volume_catalog *catalog)
{
    return optional_cache_informer(catalog->cache);
}

void volume_catalog_each(const struct volume_catalog *catalog, const char *key_id,
                         void (*visit)(void *context, const void *volume), void *context)
{
    informer_index_each(catalog->by_key, key_id, visit, context);
    informer_index_each(catalog->by_rival, key_id, visit, context);
}

static void count_volume(void *census, const void *volume)
{
    volume_census_add(census, volume);
}

struct volume_census volume_catalog_census(const struct volume_catalog *catalog, const char *key_id)
{
    struct volume_census census = {0};
    volume_catalog_each(catalog, key_id, count_volume, &census);
    return census;
}

static void take_pod(void *place, const void *pod)
{
    *(const void **)place = pod;
}

const struct pod *volume_catalog_occupant(const struct volume_catalog *catalog, const char *volume_key)
{
    const void *pod = NULL;
    informer_index_each(catalog->pods_by_volume, volume_key, take_pod, (void *)&pod);
    return pod;
}
