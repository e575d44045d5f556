/* An optional cache of Nodes, and the time from which a cordon counts. */
#include "controller/fleet/cordons.h"

#include "api/node.h"

struct cordons {
    const struct runtime *runtime;
    void (*changed)(void *context, const char *node);
    void *context;
    struct optional_cache *nodes; /* or NULL */
};

struct cordons *cordons_new(const struct runtime *runtime, void (*changed)(void *context, const char *node),
                            void *context)
{
    struct cordons *cordons = memory_new(struct cordons);
    *cordons = (struct cordons){runtime, changed, context};
    return cordons;
}

void cordons_free(struct cordons *cordons)
{
    optional_cache_free(cordons->nodes);
    free(cordons);
}

static void on_node(void *context, const void *before, const void *after)
{
    struct cordons *cordons = context;
    const struct node *old = before;
    const struct node *node = after;
    if (node && node->cordoned != (old && old->cordoned))
        cordons->changed(cordons->context, node->object.name);
}

static void on_access_changed(void *context)
{
    struct cordons *cordons = context;
    cordons->changed(cordons->context, NULL);
}

void cordons_watch(struct cordons *cordons)
{
    if (!cordons->nodes)
        cordons->nodes = optional_cache_start(
            cordons->runtime, (struct optional_cache_options){{&node_type}, cordons, on_node, on_access_changed});
}

enum cache_access cordons_access(const struct cordons *cordons)
{
    return optional_cache_access(cordons->nodes);
}

instant cordons_since(const struct cordons *cordons, const struct pod *pod, const struct pool *pool, instant known)
{
    enum cache_access access = cordons_access(cordons);
    if (!pool || !pool->disruption.present || !pod->node || access == CACHE_REFUSED)
        return 0;
    const struct node *node =
        access == CACHE_READY ? informer_get(optional_cache_informer(cordons->nodes), object_key("", pod->node).text)
                              : NULL;
    /* The last answer stands before the first list, and once the node has been deleted. */
    if (!node || (node->cordoned && known))
        return known;
    if (!node->cordoned)
        return 0;
    /* A taint's time is cut to whole seconds, and the deadline must not come early. */
    instant now = clock_wall(cordons->runtime->process);
    return node->cordoned_at ? MIN(node->cordoned_at + SECOND, now) : now;
}
