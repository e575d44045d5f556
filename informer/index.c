#include "informer/index.h"

struct informer_index {
    const char *(*value_of)(const void *object);
    struct map buckets;
};

/* The objects that give one value. */
struct index_bucket {
    struct map_node node;
    struct map members;
    char value[];
};

struct index_member {
    struct map_node node;
    const struct object *object;
};

static struct index_bucket *find_bucket(const struct informer_index *index, const char *value)
{
    return value ? map_get(&index->buckets, value, struct index_bucket, node) : NULL;
}

struct informer_index *informer_index_new(const struct hash_seed *seed, const char *(*value_of)(const void *object))
{
    struct informer_index *index = memory_new(struct informer_index);
    index->value_of = value_of;
    map_init(&index->buckets, seed);
    return index;
}

void informer_index_free(struct informer_index *index)
{
    free(index);
}

void informer_index_add(struct informer_index *index, const struct object *object)
{
    const char *value = index->value_of(object);
    if (!value)
        return;
    struct index_bucket *bucket = find_bucket(index, value);
    if (!bucket) {
        bucket = memory_zeroed(sizeof(*bucket) + strlen(value) + 1);
        map_init(&bucket->members, index->buckets.seed);
        map_insert(&index->buckets, &bucket->node, memcpy(bucket->value, value, strlen(value) + 1));
    }
    struct index_member *member = memory_new(struct index_member);
    member->object = object;
    map_insert(&bucket->members, &member->node, object->key);
}

void informer_index_remove(struct informer_index *index, const struct object *object)
{
    struct index_bucket *bucket = find_bucket(index, index->value_of(object));
    if (!bucket)
        return;
    struct index_member *member = map_get(&bucket->members, object->key, struct index_member, node);
    map_remove(&bucket->members, &member->node);
    free(member);
    if (bucket->members.count)
        return;
    map_remove(&index->buckets, &bucket->node);
    free(bucket);
}

size_t informer_index_count(const struct informer_index *index, const char *value)
{
    const struct index_bucket *bucket = find_bucket(index, value);
    return bucket ? bucket->members.count : 0;
}

void informer_index_each(const struct informer_index *index, const char *value,
                         void (*visit)(void *context, const void *object), void *context)
{
    const struct index_bucket *bucket = find_bucket(index, value);
    if (!bucket)
        return;
    map_for_each(member, &bucket->members, struct index_member, node)
        visit(context, member->object);
}
