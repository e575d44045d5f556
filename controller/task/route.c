#include "base/text.h"
#include "controller/task/state.h"

/* What a Task names: a pool or a queue. It lives while a Task or a pool refers to it. */
struct source {
    struct map_node node;
    char *key;
    const char *name;
    bool is_queue;
    struct list routes, memberships; /* the latter by the pools' names */
};

struct membership {
    struct list_node source_node, server_node;
    struct source *source;
    struct server *server;
};

static char *source_key(const char *namespace, const char *name, bool is_queue)
{
    return text_format("%s/%s/%s", namespace, is_queue ? "queue" : "pool", name);
}

static struct source *source_for(struct tasks *tasks, const char *namespace, const char *name, bool is_queue)
{
    AUTO_FREE char *key = source_key(namespace, name, is_queue);
    struct source *source = map_get(&tasks->sources, key, struct source, node);
    if (source)
        return source;
    source = memory_new(struct source);
    source->key = text_copy(key);
    source->name = source->key + strlen(key) - strlen(name);
    source->is_queue = is_queue;
    map_insert(&tasks->sources, &source->node, source->key);
    return source;
}

static void source_free_if_unused(struct tasks *tasks, struct source *source)
{
    if (source->routes.length || source->memberships.length)
        return;
    map_remove(&tasks->sources, &source->node);
    free(source->key);
    free(source);
}

static void unlink_route(struct tasks *tasks, struct route *route)
{
    list_for_each(link, &route->links, struct link, route_node) {
        link->server->waiting -= link->share;
        if (link->share)
            dispatch_stir(tasks, &tasks->stirred_servers, &link->server->stirred_node);
        list_remove(&link->route_node);
        list_remove(&link->server_node);
        free(link);
    }
}

static struct cause *pool_obstacle(const struct pool *pool, const struct route *route)
{
    struct cause *obstacle = work_handler_obstacle(pool, route->handler, route->has_args);
    return obstacle ? obstacle : work_key_obstacle(pool, route->has_key);
}

/* Returns why no pool serves it, if none does. */
static struct cause *link_route(struct route *route)
{
    const struct source *source = route->source;
    AUTO_FREE struct cause *first = NULL;
    list_for_each(membership, &source->memberships, struct membership, source_node) {
        AUTO_FREE struct cause *obstacle = pool_obstacle(membership->server->pool, route);
        if (obstacle) {
            first = first ? first : cause_copy(obstacle);
            continue;
        }
        struct link *link = memory_new(struct link);
        *link = (struct link){.route = route, .server = membership->server};
        list_append(&route->links, &link->route_node);
        list_append(&link->server->links, &link->server_node);
    }
    if (route->links.length)
        return NULL;
    if (first)
        return cause_copy(first);
    return source->is_queue ? cause_format("UnknownQueue", "no pool serves the queue %s", source->name)
                            : cause_format("UnknownPool", "there is no valid pool named %s", source->name);
}

static void relink_source(struct tasks *tasks, struct source *source)
{
    list_for_each(route, &source->routes, struct route, source_node) {
        unlink_route(tasks, route);
        struct cause *obstacle = link_route(route);
        bool changed = !cause_equal(obstacle, route->obstacle);
        free(route->obstacle);
        route->obstacle = obstacle;
        dispatch_stir(tasks, &tasks->stirred_routes, &route->stirred_node);
        if (!changed && !route->has_key)
            continue;
        list_for_each(entry, &route->entries, struct entry, route_node)
            entry_enqueue(entry);
    }
}

void route_leave(struct entry *entry)
{
    struct tasks *tasks = entry->tasks;
    struct route *route = entry->route;
    if (!route)
        return;
    entry->route = NULL;
    list_remove(&entry->route_node);
    if (route->entries.length)
        return;
    unlink_route(tasks, route);
    map_remove(&tasks->routes, &route->node);
    list_remove(&route->stirred_node);
    list_remove(&route->source_node);
    source_free_if_unused(tasks, route->source);
    free(route->name);
    free(route->handler);
    free(route->obstacle);
    free(route->trouble);
    free(route);
}

static struct route *route_new(struct tasks *tasks, const struct task *task, const char *name)
{
    struct route *route = memory_new(struct route);
    route->source = source_for(tasks, task->object.namespace, task->queue ? task->queue : task->pool, task->queue);
    route->name = text_copy(name);
    route->handler = text_copy(task->order.handler);
    route->has_args = task->has_args;
    route->has_key = task->order.key != NULL;
    route->obstacle = link_route(route);
    map_insert(&tasks->routes, &route->node, route->name);
    list_append(&route->source->routes, &route->source_node);
    return route;
}

void route_join(struct entry *entry)
{
    const struct task *task = entry->task;
    const struct work_order *order = &task->order;
    AUTO_FREE char *source = source_key(task->object.namespace, task->queue ? task->queue : task->pool, task->queue);
    AUTO_FREE char *name =
        text_format("%s/%s/%d%d", source, order->handler ? order->handler : "", !task->has_args, !order->key);
    if (entry->route && text_equal(entry->route->name, name))
        return;
    line_leave(entry);
    entry->route = map_get(&entry->tasks->routes, name, struct route, node);
    if (!entry->route)
        entry->route = route_new(entry->tasks, task, name);
    list_append(&entry->route->entries, &entry->route_node);
}

struct server *server_for(struct tasks *tasks, const char *key)
{
    struct server *server = map_get(&tasks->servers, key, struct server, node);
    if (!server) {
        server = memory_new(struct server);
        server->key = text_copy(key);
        map_insert(&tasks->servers, &server->node, server->key);
    }
    return server;
}

void server_free_if_unused(struct tasks *tasks, struct server *server)
{
    if (server->pool || server->workers.length)
        return;
    map_remove(&tasks->servers, &server->node);
    list_remove(&server->stirred_node);
    list_remove(&server->pass_node);
    free(server->key);
    free(server);
}

/* The order of names is the same under every leader. */
static void join_source(struct server *server, struct source *source)
{
    struct membership *joined = memory_new(struct membership);
    *joined = (struct membership){.source = source, .server = server};
    list_append(&server->memberships, &joined->server_node);
    struct list later = {0};
    for (struct membership *last; (last = list_entry(source->memberships.last, struct membership, source_node)) &&
                                  strcmp(last->server->key, server->key) > 0;)
        list_prepend(&later, &last->source_node);
    list_append(&source->memberships, &joined->source_node);
    while (later.first)
        list_append(&source->memberships, later.first);
}

void server_set_pool(struct tasks *tasks, struct server *server, const struct pool *pool)
{
    struct list former = {0};
    list_for_each(membership, &server->memberships, struct membership, server_node) {
        list_remove(&membership->source_node);
        list_append(&former, &membership->server_node);
    }
    object_release(server->pool);
    server->pool = object_retain(pool);
    if (pool)
        join_source(server, source_for(tasks, pool->object.namespace, pool->object.name, false));
    for (char **queue = pool ? pool->tasks.queues : NULL; queue && *queue; queue++)
        join_source(server, source_for(tasks, pool->object.namespace, *queue, true));

    list_for_each(membership, &server->memberships, struct membership, server_node)
        relink_source(tasks, membership->source);
    list_for_each(membership, &former, struct membership, server_node) {
        relink_source(tasks, membership->source);
        source_free_if_unused(tasks, membership->source);
        list_remove(&membership->server_node);
        free(membership);
    }
}
