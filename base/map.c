#include "base/map.h"

#include <string.h>

const struct hash_seed fixed_hash_seed = {{1, 2, 3, 4}};

static inline uint64_t rotate(uint64_t value, int bits)
{
    return value << bits | value >> (64 - bits);
}

static inline void sip_round(uint64_t v[4])
{
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline void sip_absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    sip_round(v);
    v[0] ^= word;
}

/* SipHash-1-3, with the seed for its first state. OpenSSL's allocates a context, which costs more than the lookup. */
static uint64_t hash_key(const struct map *map, const char *key)
{
    uint64_t v[4];
    memcpy(v, map->seed->words, sizeof v);
    size_t length = strlen(key);
    size_t offset = 0;
    for (; offset + 8 <= length; offset += 8) {
        uint64_t word;
        memcpy(&word, key + offset, 8);
        sip_absorb(v, word);
    }
    uint64_t last = (uint64_t)length << 56;
    for (int shift = 0; offset < length; offset++, shift += 8)
        last |= (uint64_t)(unsigned char)key[offset] << shift;
    sip_absorb(v, last);
    v[2] ^= 0xff;
    for (int i = 0; i < 3; i++)
        sip_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

static struct map_node **bucket_of(const struct map *map, uint64_t hash)
{
    return &map->buckets[hash & (map->capacity - 1)];
}

static void link_node(struct map *map, struct map_node *node)
{
    struct map_node **bucket = bucket_of(map, node->hash);
    node->next = *bucket;
    *bucket = node;
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? old.capacity * 2 : 4;
    map->buckets = memory_new_array(struct map_node *, map->capacity);
    for (size_t i = 0; i < old.capacity; i++) {
        for (struct map_node *node = old.buckets[i], *next; node; node = next) {
            next = node->next;
            link_node(map, node);
        }
    }
    free(old.buckets);
}

void map_init(struct map *map, const struct hash_seed *seed)
{
    *map = (struct map){.seed = seed};
}

struct map_node *map_find(const struct map *map, const char *key)
{
    if (!map->count)
        return NULL;
    uint64_t hash = hash_key(map, key);
    struct map_node *node = *bucket_of(map, hash);
    while (node && (node->hash != hash || strcmp(node->key, key) != 0))
        node = node->next;
    return node;
}

void map_insert(struct map *map, struct map_node *node, const char *key)
{
    if (map->count == map->capacity)
        grow(map);
    node->key = key;
    node->hash = hash_key(map, key);
    link_node(map, node);
    map->count++;
}

void map_remove(struct map *map, struct map_node *node)
{
    struct map_node **link = bucket_of(map, node->hash);
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;
    if (--map->count == 0)
        map_clear(map);
}

void map_clear(struct map *map)
{
    free(map->buckets);
    map_init(map, map->seed);
}

struct map_node *map_next(const struct map *map, const struct map_node *node)
{
    if (node && node->next)
        return node->next;
    for (size_t i = node ? (node->hash & (map->capacity - 1)) + 1 : 0; i < map->capacity; i++) {
        if (map->buckets[i])
            return map->buckets[i];
    }
    return NULL;
}

/* A node never moves to an earlier bucket, because a map shrinks only when it is empty. */
bool map_scan(const struct map *map, struct map_scan *scan)
{
    while (scan->bucket < map->capacity && !map->buckets[scan->bucket])
        scan->bucket++;
    if (scan->bucket >= map->capacity) {
        scan->bucket = SIZE_MAX;
        return false;
    }
    for (const struct map_node *node = map->buckets[scan->bucket++]; node; node = node->next)
        scan->visit(scan->context, node->key);
    return true;
}
