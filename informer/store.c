#include "informer/store.h"

#include "base/log.h"
#include "base/text.h"

struct informer_index {
    struct list_node node;
    const char *(*value_of)(const void *object);
    struct map groups;
};

struct group {
    struct map_node node;
    struct map members;
    char value[];
};

struct member {
    struct map_node node;
    const struct object *object;
};

static struct group *find_group(const struct informer_index *index, const char *value)
{
    return value ? map_get(&index->groups, value, struct group, node) : NULL;
}

static void index_add(struct informer_index *index, const struct object *object)
{
    const char *value = index->value_of(object);
    if (!value)
        return;
    struct group *group = find_group(index, value);
    if (!group) {
        group = memory_zeroed(sizeof(*group) + strlen(value) + 1);
        map_init(&group->members, index->groups.seed);
        map_insert(&index->groups, &group->node, memcpy(group->value, value, strlen(value) + 1));
    }
    struct member *member = memory_new(struct member);
    member->object = object;
    map_insert(&group->members, &member->node, object->key);
}

static void index_remove(struct informer_index *index, const struct object *object)
{
    struct group *group = find_group(index, index->value_of(object));
    if (!group)
        return;
    struct member *member = map_get(&group->members, object->key, struct member, node);
    map_remove(&group->members, &member->node);
    free(member);
    if (group->members.count)
        return;
    map_remove(&index->groups, &group->node);
    free(group);
}

struct informer_index *store_index(struct store *store, const char *(*value_of)(const void *object))
{
    list_for_each(index, &store->indexes, struct informer_index, node) {
        if (index->value_of == value_of)
            return index;
    }
    struct informer_index *index = memory_new(struct informer_index);
    index->value_of = value_of;
    map_init(&index->groups, store->objects.seed);
    list_append(&store->indexes, &index->node);
    map_for_each(object, &store->objects, struct object, node)
        index_add(index, object);
    return index;
}

size_t informer_index_count(const struct informer_index *index, const char *value)
{
    const struct group *group = find_group(index, value);
    return group ? group->members.count : 0;
}

void informer_index_each(const struct informer_index *index, const char *value,
                         void (*visit)(void *context, const void *object), void *context)
{
    const struct group *group = find_group(index, value);
    if (!group)
        return;
    map_for_each(member, &group->members, struct member, node)
        visit(context, member->object);
}

/* A subscriber may end any subscription or begin one. */
static void notify(struct store *store, const struct object *before, const struct object *after)
{
    struct list untold = {0};
    while (store->subscriptions.first)
        list_append(&untold, store->subscriptions.first);
    for (struct informer_subscription *next; (next = list_first(&untold, struct informer_subscription, node));) {
        list_append(&store->subscriptions, &next->node);
        next->changed(next->context, before, after);
    }
}

static void unlink_object(struct store *store, struct object *object)
{
    list_for_each(index, &store->indexes, struct informer_index, node)
        index_remove(index, object);
    map_remove(&store->objects, &object->node);
}

void store_remove(struct store *store, const char *key)
{
    struct object *object = (struct object *)store_get(store, key);
    if (!object)
        return;
    unlink_object(store, object);
    notify(store, object, NULL);
    object_release(object);
}

void store_put(struct store *store, struct object *object)
{
    struct object *before = (struct object *)store_get(store, object->key);
    if (before && !text_equal(before->uid, object->uid)) {
        store_remove(store, object->key);
        before = NULL;
    }
    if (object->error && !(before && text_equal(before->error, object->error)))
        log_warn(store->process, "cannot use an object", "kind", object->type->kind, "object", object->key, "error",
                 object->error);
    if (before)
        unlink_object(store, before);
    map_insert(&store->objects, &object->node, object->key);
    list_for_each(index, &store->indexes, struct informer_index, node)
        index_add(index, object);
    notify(store, before, object);
    object_release(before);
}

bool store_holds(const struct store *store, const cJSON *json, struct object_key *key)
{
    const cJSON *metadata = json_at(json, "metadata");
    *key = object_key(json_string(json_at(metadata, "namespace"), ""), json_string(json_at(metadata, "name"), ""));
    const struct object *object = store_get(store, key->text);
    return object && text_equal(object->uid, json_string(json_at(metadata, "uid"), "")) &&
           text_equal(object->version, json_string(json_at(metadata, "resourceVersion"), ""));
}

void store_free(struct store *store)
{
    map_for_each(object, &store->objects, struct object, node) {
        list_for_each(index, &store->indexes, struct informer_index, node)
            index_remove(index, object);
        object_release(object);
    }
    map_clear(&store->objects);
    list_for_each(index, &store->indexes, struct informer_index, node)
        free(index);
}
