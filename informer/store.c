#include "informer/store.h"

#include "base/log.h"
#include "base/text.h"

struct store {
    struct process *process;
    struct map objects;
    char *version;
    struct list indexes, subscriptions;
};

struct store_index {
    struct list_node node;
    const char *(*value_of)(const void *object);
    struct informer_index *index;
};

struct store *store_new(struct process *process)
{
    struct store *store = memory_new(struct store);
    *store = (struct store){process, .version = text_copy("")};
    map_init(&store->objects, &process->hash_seed);
    return store;
}

static void remove_from_indexes(struct store *store, const struct object *object)
{
    list_for_each(entry, &store->indexes, struct store_index, node)
        informer_index_remove(entry->index, object);
}

void store_free(struct store *store)
{
    map_for_each(object, &store->objects, struct object, node) {
        remove_from_indexes(store, object);
        object_release(object);
    }
    map_clear(&store->objects);
    list_for_each(entry, &store->indexes, struct store_index, node) {
        informer_index_free(entry->index);
        free(entry);
    }
    free(store->version);
    free(store);
}

size_t store_count(const struct store *store)
{
    return store->objects.count;
}

const struct object *store_get(const struct store *store, const char *key)
{
    return map_get(&store->objects, key, struct object, node);
}

const struct object *store_next(const struct store *store, const struct object *object)
{
    return map_entry(map_next(&store->objects, object ? &object->node : NULL), struct object, node);
}

bool store_scan(const struct store *store, struct map_scan *scan)
{
    return map_scan(&store->objects, scan);
}

const struct object *store_match(const struct store *store, const cJSON *json)
{
    const cJSON *metadata = json_at(json, "metadata");
    struct object_key key =
        object_key(json_string(json_at(metadata, "namespace"), ""), json_string(json_at(metadata, "name"), ""));
    const struct object *object = store_get(store, key.text);
    bool same = object && text_equal(object->uid, json_string(json_at(metadata, "uid"), "")) &&
                text_equal(object->version, json_string(json_at(metadata, "resourceVersion"), ""));
    return same ? object : NULL;
}

const char *store_version(const struct store *store)
{
    return store->version;
}

bool store_reached(const struct store *store, const char *version)
{
    return *store->version && version_compare(store->version, version) >= 0;
}

void store_set_version(struct store *store, const char *version)
{
    text_replace(&store->version, version);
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
    remove_from_indexes(store, object);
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
    list_for_each(entry, &store->indexes, struct store_index, node)
        informer_index_add(entry->index, object);
    notify(store, before, object);
    object_release(before);
}

struct informer_index *store_index(struct store *store, const char *(*value_of)(const void *object))
{
    list_for_each(entry, &store->indexes, struct store_index, node) {
        if (entry->value_of == value_of)
            return entry->index;
    }
    struct store_index *entry = memory_new(struct store_index);
    entry->value_of = value_of;
    entry->index = informer_index_new(&store->process->hash_seed, value_of);
    list_append(&store->indexes, &entry->node);
    map_for_each(object, &store->objects, struct object, node)
        informer_index_add(entry->index, object);
    return entry->index;
}

void store_subscribe(struct store *store, struct informer_subscription *subscription,
                     void (*changed)(void *context, const void *before, const void *after), void *context)
{
    *subscription = (struct informer_subscription){.changed = changed, .context = context};
    list_append(&store->subscriptions, &subscription->node);
}
