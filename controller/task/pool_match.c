/* Keeps the pools and the matches under each name that a Task can give. */
#include "controller/task/pool_match.h"

#include "base/text.h"

struct pool_catalog {
    struct map destinations;
};

/* What a Task names: a pool or a queue. It lives while a pool or a match refers to it. */
struct destination {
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
    struct destination *destination;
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
    map_init(&catalog->destinations, seed);
    return catalog;
}

void pool_catalog_free(struct pool_catalog *catalog)
{
    free(catalog);
}

static char *destination_key(const char *namespace, const char *name, bool is_queue)
{
    return text_format("%s/%s/%s", namespace, is_queue ? "queue" : "pool", name);
}

static struct destination *destination_for(struct pool_catalog *catalog, const char *namespace, const char *name,
                                           bool is_queue)
{
    AUTO_FREE char *key = destination_key(namespace, name, is_queue);
    struct destination *destination = map_get(&catalog->destinations, key, struct destination, node);
    if (destination)
        return destination;
    destination = memory_new(struct destination);
    *destination = (struct destination){.catalog = catalog, .key = text_copy(key), .is_queue = is_queue};
    destination->name = destination->key + strlen(key) - strlen(name);
    map_insert(&catalog->destinations, &destination->node, destination->key);
    return destination;
}

static void free_if_unused(struct destination *destination)
{
    if (destination->pool_count || destination->matches.length)
        return;
    map_remove(&destination->catalog->destinations, &destination->node);
    free(destination->pools);
    free(destination->key);
    free(destination);
}

static struct cause *find_obstacle(const struct pool_match *match, const struct pool *pool)
{
    struct cause *obstacle = work_handler_obstacle(pool, match->handler, match->has_args);
    return obstacle ? obstacle : work_key_obstacle(pool, match->has_key);
}

/* Returns whether the obstacle has changed. */
static bool work_out(struct pool_match *match)
{
    const struct destination *destination = match->destination;
    AUTO_FREE struct cause *first = NULL;
    size_t count = 0;
    free(match->pools);
    match->pools = memory_new_array(const struct pool *, destination->pool_count + 1);
    for (size_t i = 0; i < destination->pool_count; i++) {
        AUTO_FREE struct cause *obstacle = find_obstacle(match, destination->pools[i]);
        if (!obstacle)
            match->pools[count++] = destination->pools[i];
        else if (!first)
            first = cause_copy(obstacle);
    }
    if (!destination->pool_count)
        first = destination->is_queue
                    ? cause_format("UnknownQueue", "no pool serves the queue %s", destination->name)
                    : cause_format("UnknownPool", "there is no valid pool named %s", destination->name);
    bool changed = !cause_equal(match->obstacle, count ? NULL : first);
    cause_replace(&match->obstacle, count ? NULL : first);
    return changed;
}

static void add_pool(struct destination *destination, const struct pool *pool)
{
    size_t at = destination->pool_count++;
    destination->pools = memory_resize(destination->pools, destination->pool_count * sizeof(const struct pool *));
    for (; at && strcmp(destination->pools[at - 1]->object.name, pool->object.name) > 0; at--)
        destination->pools[at] = destination->pools[at - 1];
    destination->pools[at] = pool;
}

static void remove_pool(struct destination *destination, const struct pool *pool)
{
    size_t kept = 0;
    for (size_t i = 0; i < destination->pool_count; i++) {
        if (destination->pools[i] != pool)
            destination->pools[kept++] = destination->pools[i];
    }
    destination->pool_count = kept;
}

static void tell_matches(struct destination *destination, UNUSED const struct pool *pool)
{
    list_for_each(match, &destination->matches, struct pool_match, node)
        match->changed(match->context, work_out(match));
    free_if_unused(destination);
}

static void each_destination(struct pool_catalog *catalog, const struct pool *pool,
                             void (*visit)(struct destination *destination, const struct pool *pool))
{
    if (!pool)
        return;
    visit(destination_for(catalog, pool->object.namespace, pool->object.name, false), pool);
    for (char **queue = pool->tasks.queues; queue && *queue; queue++)
        visit(destination_for(catalog, pool->object.namespace, *queue, true), pool);
}

void pool_catalog_replace(struct pool_catalog *catalog, const struct pool *old, const struct pool *pool)
{
    each_destination(catalog, old, remove_pool);
    each_destination(catalog, pool, add_pool);
    each_destination(catalog, pool, tell_matches);
    each_destination(catalog, old, tell_matches);
}

char *pool_match_name(const struct task *task)
{
    AUTO_FREE char *key = destination_key(task->object.namespace, task->queue ? task->queue : task->pool, task->queue);
    return text_format("%s/%s/%d%d", key, task->order.handler ? task->order.handler : "", task->has_args,
                       task->order.key != NULL);
}

struct pool_match *pool_match_new(struct pool_catalog *catalog, const struct task *task,
                                  void (*changed)(void *context, bool obstacle_changed), void *context)
{
    struct pool_match *match = memory_new(struct pool_match);
    *match = (struct pool_match){
        .destination =
            destination_for(catalog, task->object.namespace, task->queue ? task->queue : task->pool, task->queue),
        .handler = text_copy(task->order.handler),
        .has_args = task->has_args,
        .has_key = task->order.key != NULL,
        .changed = changed,
        .context = context,
    };
    list_append(&match->destination->matches, &match->node);
    work_out(match);
    return match;
}

void pool_match_free(struct pool_match *match)
{
    list_remove(&match->node);
    free_if_unused(match->destination);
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
