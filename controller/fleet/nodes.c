/* Follows cordons, for the pools that ask for that. Nodes are watched only once such a pool has been seen. */
#include "api/node.h"
#include "base/text.h"
#include "controller/fleet/internal.h"

static void refresh_where(struct fleet *fleet, const char *node)
{
    map_for_each(instance, &fleet->instances, struct instance, node) {
        const struct pool *pool = instance->group ? instance->group->pool : NULL;
        if (pool && pool->disruption.present && (!node || text_equal(instance->pod->node, node)))
            instance_refresh(instance);
    }
}

static void on_node(void *context, const void *before, const void *after)
{
    const struct node *old = before;
    const struct node *node = after;
    if (node && node->cordoned != (old && old->cordoned))
        refresh_where(context, node->object.name);
}

static void on_access_changed(void *context)
{
    struct fleet *fleet = context;
    refresh_where(fleet, NULL);
    map_for_each(group, &fleet->groups, struct group, node)
        group_stir(group);
}

void nodes_watch(struct fleet *fleet)
{
    if (!fleet->nodes)
        fleet->nodes = optional_cache_start(
            fleet->runtime, (struct optional_cache_options){{&node_type}, fleet, on_node, on_access_changed});
}

enum cache_access fleet_node_access(const struct fleet *fleet)
{
    return optional_cache_access(fleet->nodes);
}

instant nodes_cordoned_since(const struct instance *instance)
{
    const struct pool *pool = instance->group ? instance->group->pool : NULL;
    enum cache_access access = fleet_node_access(instance->fleet);
    if (!pool || !pool->disruption.present || !instance->pod->node || access == CACHE_REFUSED)
        return 0;
    const struct node *node = access == CACHE_READY ? informer_get(optional_cache_informer(instance->fleet->nodes),
                                                                   object_key("", instance->pod->node).text)
                                                    : NULL;
    /* Before the first list, and once its node has been deleted, the last word stands. */
    if (!node || (node->cordoned && instance->cordoned_since))
        return instance->cordoned_since;
    if (!node->cordoned)
        return 0;
    /* A taint's time is cut to whole seconds, and the deadline must not come early. */
    instant now = clock_wall(instance->fleet->runtime->process);
    return node->cordoned_at ? MIN(node->cordoned_at + SECOND, now) : now;
}
