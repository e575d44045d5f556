/* A sorted array of keys for each kind. Each key has its changes, which are undone to read an old version. */
#include "test/sim/api/storage.h"

#include "base/list.h"
#include "base/object.h"
#include "base/text.h"

#include <assert.h>

/* Close below a power of ten, so that most runs cross one and show code that compares versions as plain text. */
#define FIRST_VERSION 900

/* It stays after its object is removed, for as long as it has changes. */
struct key_history {
    const struct api_object *current;
    struct list changes;
    char key[];
};

struct logged_change {
    struct api_change change;
    struct list_node in_kind, in_key;
};

struct kind_table {
    struct key_history **keys;
    size_t count, capacity;
    struct list changes;
};

struct api_storage {
    int64_t version, oldest;
    api_change_callback *committed;
    void *context;
    size_t kind_count;
    struct kind_table tables[];
};

struct api_storage *api_storage_new(size_t kind_count, api_change_callback *committed, void *context)
{
    struct api_storage *storage = memory_zeroed(sizeof *storage + kind_count * sizeof(struct kind_table));
    *storage = (struct api_storage){FIRST_VERSION, FIRST_VERSION, committed, context, kind_count};
    return storage;
}

void api_storage_free(struct api_storage *storage)
{
    api_storage_compact(storage);
    for (struct kind_table *table = storage->tables; table < storage->tables + storage->kind_count; table++) {
        for (size_t i = 0; i < table->count; i++) {
            api_object_release(table->keys[i]->current);
            free(table->keys[i]);
        }
        free(table->keys);
    }
    free(storage);
}

int64_t api_storage_version(const struct api_storage *storage)
{
    return storage->version;
}

int64_t api_storage_kind_version(const struct api_storage *storage, const struct api_kind *kind)
{
    struct list_node *last = storage->tables[kind->index].changes.last;
    return last ? container_of(last, struct logged_change, in_kind)->change.version : storage->oldest;
}

int64_t api_storage_oldest(const struct api_storage *storage)
{
    return storage->oldest;
}

/* Of the first key that is not less. */
static size_t position_of(const struct kind_table *table, const char *key)
{
    size_t low = 0, high = table->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(table->keys[middle]->key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool holds_at(const struct kind_table *table, size_t position, const char *key)
{
    return position < table->count && strcmp(table->keys[position]->key, key) == 0;
}

const struct api_object *api_storage_get(const struct api_storage *storage, const struct api_kind *kind,
                                         const char *namespace, const char *name)
{
    const struct kind_table *table = &storage->tables[kind->index];
    struct object_key qualified = object_key(namespace ? namespace : "", name);
    const char *key = kind->cluster_scoped ? name : qualified.text;
    size_t position = position_of(table, key);
    return holds_at(table, position, key) ? table->keys[position]->current : NULL;
}

static struct key_history *history_of(struct kind_table *table, const char *key)
{
    size_t position = position_of(table, key);
    if (holds_at(table, position, key))
        return table->keys[position];
    if (table->count == table->capacity) {
        table->capacity = MAX(16, 2 * table->capacity);
        table->keys = memory_resize(table->keys, table->capacity * sizeof(struct key_history *));
    }
    struct key_history *history = memory_zeroed(sizeof *history + strlen(key) + 1);
    memcpy(history->key, key, strlen(key) + 1);
    memmove(table->keys + position + 1, table->keys + position,
            (table->count++ - position) * sizeof(struct key_history *));
    return table->keys[position] = history;
}

static void commit(struct api_storage *storage, const struct api_object *subject, const struct api_object *after,
                   const void *author)
{
    struct kind_table *table = &storage->tables[subject->kind->index];
    struct key_history *history = history_of(table, subject->key);
    struct logged_change *logged = memory_new(struct logged_change);
    logged->change =
        (struct api_change){subject->kind, history->current, api_object_retain(after), ++storage->version, author};
    history->current = after;
    list_append(&table->changes, &logged->in_kind);
    list_append(&history->changes, &logged->in_key);
    storage->committed(storage->context, &logged->change);
}

void api_storage_put(struct api_storage *storage, const struct api_object *object, const void *author)
{
    assert(object->version == storage->version + 1);
    commit(storage, object, object, author);
}

void api_storage_remove(struct api_storage *storage, const struct api_object *object, const void *author)
{
    commit(storage, object, NULL, author);
}

static const struct api_object *object_at(const struct key_history *history, int64_t version)
{
    const struct api_object *object = history->current;
    for (struct list_node *node = history->changes.last; node; node = node->previous) {
        const struct api_change *change = &container_of(node, struct logged_change, in_key)->change;
        if (change->version <= version)
            break;
        object = change->before;
    }
    return object;
}

void api_storage_walk(const struct api_storage *storage, struct api_range range, api_visitor *visit, void *context)
{
    assert(range.version >= storage->oldest);
    const struct kind_table *table = &storage->tables[range.kind->index];
    struct object_key prefix = range.namespace ? object_key(range.namespace, "") : (struct object_key){""};
    size_t position = position_of(table, range.after ? range.after : prefix.text);
    position += range.after && holds_at(table, position, range.after);
    for (; position < table->count && text_has_prefix(table->keys[position]->key, prefix.text); position++) {
        const struct api_object *object = object_at(table->keys[position], range.version);
        if (object && !visit(context, object))
            return;
    }
}

void api_storage_replay(const struct api_storage *storage, const struct api_kind *kind, int64_t after,
                        api_change_callback *callback, void *context)
{
    struct list_node *first = NULL;
    for (struct list_node *node = storage->tables[kind->index].changes.last;
         node && container_of(node, struct logged_change, in_kind)->change.version > after; node = node->previous)
        first = node;
    for (struct list_node *node = first; node; node = node->next)
        callback(context, &container_of(node, struct logged_change, in_kind)->change);
}

static void compact_table(struct kind_table *table)
{
    list_for_each(logged, &table->changes, struct logged_change, in_kind) {
        list_remove(&logged->in_kind);
        list_remove(&logged->in_key);
        api_object_release(logged->change.before);
        api_object_release(logged->change.after);
        free(logged);
    }
    size_t kept = 0;
    for (size_t i = 0; i < table->count; i++) {
        if (table->keys[i]->current)
            table->keys[kept++] = table->keys[i];
        else
            free(table->keys[i]);
    }
    table->count = kept;
}

void api_storage_compact(struct api_storage *storage)
{
    storage->oldest = storage->version;
    for (size_t i = 0; i < storage->kind_count; i++)
        compact_table(&storage->tables[i]);
}
