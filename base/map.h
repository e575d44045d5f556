/*
 * A hash map from strings to nodes that are embedded in their owners. An empty map holds no memory. The map borrows
 * each key. The hash is seeded by the process, because strangers choose some of the keys.
 */
#pragma once

#include "base/list.h"

struct map_node {
    struct map_node *next;
    const char *key;
    uint64_t hash;
};

struct hash_seed {
    uint64_t words[4];
};

/* For a map whose keys no stranger chooses. */
extern const struct hash_seed fixed_hash_seed;

struct map {
    const struct hash_seed *seed;
    struct map_node **buckets;
    size_t capacity, count;
};

/* The seed must outlive the map. A zeroed map reads as empty, but takes no key. */
void map_init(struct map *map, const struct hash_seed *seed);

struct map_node *map_find(const struct map *map, const char *key);
/* The key must not be present. */
void map_insert(struct map *map, struct map_node *node, const char *key);
void map_remove(struct map *map, struct map_node *node);
/* Forgets every node without touching it. */
void map_clear(struct map *map);
/* The node after `node` in no particular order; the first for NULL. */
struct map_node *map_next(const struct map *map, const struct map_node *node);

/*
 * A walk in steps, between which the map may change. It visits every key that is there from its start to its end, and
 * some twice if the map grows. Set `visit`, which must not change the map, and `context`; zero the rest.
 */
struct map_scan {
    void (*visit)(void *context, const char *key);
    void *context;
    size_t bucket;
};

/* Visits the next few keys. False if none was left, and ever after. */
bool map_scan(const struct map *map, struct map_scan *scan);

static inline void *map_owner(struct map_node *node, size_t offset)
{
    return node ? (char *)node - offset : NULL;
}

#define map_entry(node, type, member) ((type *)map_owner(node, offsetof(type, member)))
#define map_get(map, key, type, member) map_entry(map_find(map, key), type, member)

/* The body may remove or free `item`, but must not insert or remove any other. */
#define map_for_each(item, map, type, member) \
    for (__typeof__(type) *(item) = map_entry(map_next(map, NULL), type, member), *item##_next = NULL; \
         (item) && (item##_next = map_entry(map_next(map, &(item)->member), type, member), true); \
         (item) = item##_next)
