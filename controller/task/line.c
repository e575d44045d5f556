#include "api/resource.h"
#include "base/text.h"
#include "controller/task/state.h"

/* Waking a key takes a moment, which is not worth a write. */
#define WAKE_PATIENCE (3 * SECOND)

static void on_hold_changed(void *context)
{
    entry_enqueue(context);
}

static void drop_ticket(struct entry *entry)
{
    if (entry->ticket.flow && !entry->waits_for)
        dispatch_stir(entry->tasks, &entry->tasks->stirred_routes, &entry->route->stirred_node);
    backlog_remove(&entry->ticket);
    if (entry->waits_for)
        worker_stir(entry->waits_for);
    entry->waits_for = NULL;
}

void line_leave(struct entry *entry)
{
    drop_ticket(entry);
    route_leave(entry);
}

void line_release_key(struct entry *entry)
{
    key_hold_release(entry->hold);
    object_release(entry->held_pool);
    entry->hold = NULL;
    entry->held_pool = NULL;
}

void line_hold_key(struct entry *entry, const struct pool *pool)
{
    if (entry->hold && text_equal(entry->held_pool->object.uid, pool->object.uid))
        return;
    line_release_key(entry);
    entry->hold = key_hold_acquire(entry->tasks->term, pool, entry->task->order.key, on_hold_changed, entry);
    entry->held_pool = object_retain(pool);
    entry->held_at = clock_wall();
}

struct instance *line_key_instance(const struct entry *entry, int64_t *epoch)
{
    struct instance *instance = entry->hold ? key_hold_instance(entry->hold, epoch) : NULL;
    return instance && instance->standing != STANDING_LEAVING && instance_ready(instance) ? instance : NULL;
}

/* In a queue, a key stays with the pool that has it. A new one goes to the first pool. */
static const struct pool *pool_for_key(const struct entry *entry)
{
    const struct list *links = &entry->route->links;
    list_for_each(link, links, struct link, route_node) {
        const struct object *pool = &link->server->pool->object;
        struct resource_name name = resource_name(pool->name, entry->task->order.key);
        if (informer_get(entry->tasks->term->caches.resources, object_key(pool->namespace, name.text).text))
            return link->server->pool;
    }
    return list_first(links, struct link, route_node)->server->pool;
}

static struct obstacle wait_for_key(struct entry *entry, instant now, instant *look_again_at)
{
    struct tasks *tasks = entry->tasks;
    int64_t epoch;
    line_hold_key(entry, pool_for_key(entry));
    struct instance *instance = line_key_instance(entry, &epoch);
    struct worker *worker = instance && instance->group ? worker_for(tasks, instance) : NULL;
    if (worker != entry->waits_for)
        drop_ticket(entry);
    if (worker) {
        entry->waits_for = worker;
        backlog_put(&worker->backlog, &entry->ticket, entry->task->priority, entry->task->submitter, &tasks->turns);
        worker_stir(worker);
        return (struct obstacle){0};
    }
    if (now < entry->held_at + WAKE_PATIENCE) {
        *look_again_at = entry->held_at + WAKE_PATIENCE;
        return (struct obstacle){0};
    }
    struct verdict verdict = key_hold_obstacle(entry->hold);
    return obstacle_of("KeyNotReady", "%s: %s", verdict.reason, verdict.message);
}

struct obstacle line_join(struct entry *entry, instant now, instant *look_again_at)
{
    struct tasks *tasks = entry->tasks;
    route_join(entry);
    struct route *route = entry->route;
    if (!route->has_key) {
        backlog_put(&route->backlog, &entry->ticket, entry->task->priority, entry->task->submitter, &tasks->turns);
        dispatch_stir(tasks, &tasks->stirred_routes, &route->stirred_node);
    } else if (route->links.length) {
        return wait_for_key(entry, now, look_again_at);
    } else {
        drop_ticket(entry);
        line_release_key(entry);
    }
    return route->links.length ? route->trouble : route->obstacle;
}
