/* Keeps the pools and the matches under each name that a Task can give. */
#include "controller/task/pool_match.h"

#include "base/text.h"

struct pool_catalog {
    struct map entries;
};

/* What a Task names: a pool or a queue. It lives while a pool or a match refers to it. */
struct catalog_entry {
    struct map_node node;
    struct pool_catalog *catalog;
    char *key;
    const char *name;
    bool is_queue;
    const struct pool **pools; /* by name */
    size_t pool_count;
    struct list matches;
};

struct pool_match {
    struct list_node node;
    struct catalog_entry *entry;
    char *handler;
    bool has_args, has_key;
    void (*changed)(void *context, bool obstacle_changed);
    void *context;
    const struct pool **pools;
    struct cause *obstacle;
};

struct pool_catalog *pool_catalog_new(const struct hash_seed *seed)
{
    struct pool_catalog *catalog = memory_new(struct pool_catalog);
    map_init(&catalog->entries, seed);
    return catalog;
}

void pool_catalog_free(struct pool_catalog *catalog)
{
    free(catalog);
}

static char *entry_key(const char *namespace, const char *name, bool is_queue)
{
    return text_format("%s/%s/%s", namespace, is_queue ? "queue" : "pool", name);
}

static struct catalog_entry *entry_for(struct pool_catalog *catalog, const char *namespace, const char *name,
                                       bool is_queue)
{
    AUTO_FREE char *key = entry_key(namespace, name, is_queue);
    struct catalog_entry *entry = map_get(&catalog->entries, key, struct catalog_entry, node);
    if (entry)
        return entry;
    entry = memory_new(struct catalog_entry);
    *entry = (struct catalog_entry){.catalog = catalog, .key = text_copy(key), .is_queue = is_queue};
    entry->name = entry->key + strlen(key) - strlen(name);
    map_insert(&catalog->entries, &entry->node, entry->key);
    return entry;
}

static void free_if_unused(struct catalog_entry *entry)
{
    if (entry->pool_count || entry->matches.length)
        return;
    map_remove(&entry->catalog->entries, &entry->node);
    free(entry->pools);
    free(entry->key);
    free(entry);
}

static struct cause *find_obstacle(const struct pool_match *match, const struct pool *pool)
{
    struct cause *obstacle = work_handler_obstacle(pool, match->handler, match->has_args);
    return obstacle ? obstacle : work_key_obstacle(pool, match->has_key);
}

/* Returns whether the obstacle has changed. */
static bool work_out(struct pool_match *match)
{
    const struct catalog_entry *entry = match->entry;
    AUTO_FREE struct cause *first = NULL;
    size_t count = 0;
    free(match->pools);
    match->pools = memory_new_array(const struct pool *, entry->pool_count + 1);
    for (size_t i = 0; i < entry->pool_count; i++) {
        AUTO_FREE struct cause *obstacle = find_obstacle(match, entry->pools[i]);
        if (!obstacle)
            match->pools[count++] = entry->pools[i];
        else if (!first)
            first = cause_copy(obstacle);
    }
    if (!entry->pool_count)
        first = entry->is_queue ? cause_format("UnknownQueue", "no pool serves the queue %s", entry->name)
                                : cause_format("UnknownPool", "there is no valid pool named %s", entry->name);
    bool changed = !cause_equal(match->obstacle, count ? NULL : first);
    cause_replace(&match->obstacle, count ? NULL : first);
    return changed;
}

static void add_pool(struct catalog_entry *entry, const struct pool *pool)
{
    size_t at = entry->pool_count++;
    entry->pools = memory_resize(entry->pools, entry->pool_count * sizeof(const struct pool *));
    for (; at && strcmp(entry->pools[at - 1]->object.name, pool->object.name) > 0; at--)
        entry->pools[at] = entry->pools[at - 1];
    entry->pools[at] = pool;
}

static void remove_pool(struct catalog_entry *entry, const struct pool *pool)
{
    size_t kept = 0;
    for (size_t i = 0; i < entry->pool_count; i++) {
        if (entry->pools[i] != pool)
            entry->pools[kept++] = entry->pools[i];
    }
    entry->pool_count = kept;
}

static void tell_matches(struct catalog_entry *entry, UNUSED const struct pool *pool)
{
    list_for_each(match, &entry->matches, struct pool_match, node)
        match->changed(match->context, work_out(match));
    free_if_unused(entry);
}

static void each_entry(struct pool_catalog *catalog, const struct pool *pool,
                       void (*visit)(struct catalog_entry *entry, const struct pool *pool))
{
    if (!pool)
        return;
    visit(entry_for(catalog, pool->object.namespace, pool->object.name, false), pool);
    for (char **queue = pool->tasks.queues; queue && *queue; queue++)
        visit(entry_for(catalog, pool->object.namespace, *queue, true), pool);
}

void pool_catalog_replace(struct pool_catalog *catalog, const struct pool *old, const struct pool *pool)
{
    each_entry(catalog, old, remove_pool);
    each_entry(catalog, pool, add_pool);
    each_entry(catalog, pool, tell_matches);
    each_entry(catalog, old, tell_matches);
}

char *pool_match_name(const struct task *task)
{
    AUTO_FREE char *key = entry_key(task->object.namespace, task->queue ? task->queue : task->pool, task->queue);
    return text_format("%s/%s/%d%d", key, task->order.handler ? task->order.handler : "", task->has_args,
                       task->order.key != NULL);
}

struct pool_match *pool_match_new(struct pool_catalog *catalog, const struct task *task,
                                  void (*changed)(void *context, bool obstacle_changed), void *context)
{
    struct pool_match *match = memory_new(struct pool_match);
    *match = (struct pool_match){
        .entry = entry_for(catalog, task->object.namespace, task->queue ? task->queue : task->pool, task->queue),
        .handler = text_copy(task->order.handler),
        .has_args = task->has_args,
        .has_key = task->order.key != NULL,
        .changed = changed,
        .context = context,
    };
    list_append(&match->entry->matches, &match->node);
    work_out(match);
    return match;
}

void pool_match_free(struct pool_match *match)
{
    list_remove(&match->node);
    free_if_unused(match->entry);
    free(match->handler);
    free(match->pools);
    free(match->obstacle);
    free(match);
}

const struct pool *const *pool_match_pools(const struct pool_match *match)
{
    return match->pools;
}

const struct cause *pool_match_obstacle(const struct pool_match *match)
{
    return match->obstacle;
}
