#include "api/resource.h"
#include "base/text.h"
#include "controller/task/state.h"

/* Waking a key takes a moment, which is not worth a write. */
#define WAKE_PATIENCE (3 * SECOND)

/* How long a retry waits for another instance, rather than go back to the one that it failed on. */
#define ELSEWHERE_PATIENCE (10 * SECOND)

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
    entry->hold = key_hold_acquire(entry->tasks->resources, pool, entry->task->order.key, on_hold_changed, entry);
    entry->held_pool = object_retain(pool);
    entry->held_at = clock_wall(entry->tasks->runtime->process);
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
        if (informer_get(entry->tasks->runtime->caches.resources, object_key(pool->namespace, name.text).text))
            return link->server->pool;
    }
    return list_first(links, struct link, route_node)->server->pool;
}

/* Puts its ticket into one instance's backlog. NULL takes it out of any such backlog. */
static void wait_for_worker(struct entry *entry, struct worker *worker)
{
    if (worker != entry->waits_for)
        drop_ticket(entry);
    if (!worker)
        return;
    entry->waits_for = worker;
    backlog_put(&worker->backlog, &entry->tasks->runtime->process->hash_seed, &entry->ticket, entry->task->priority,
                entry->task->submitter, &entry->tasks->turns);
    worker_stir(worker);
}

static bool route_has_pool(const struct route *route, const struct group *group)
{
    list_for_each(link, &route->links, struct link, route_node) {
        if (text_equal(link->server->key, group->key))
            return true;
    }
    return false;
}

/* An instance that fails at once always has a free slot, so it would get every retry that waits in the common line. */
static struct instance *instance_for_retry(const struct entry *entry, instant now)
{
    const struct task_status *status = &entry->task->status;
    struct instance *failed = status->attempts && status->instance_uid && now < status->retry_at + ELSEWHERE_PATIENCE
                                  ? fleet_instance(entry->tasks->fleet, status->instance_uid)
                                  : NULL;
    if (!failed || !instance_is_suspect(failed) || !route_has_pool(entry->route, failed->group) ||
        !failed->group->pool->reuse)
        return NULL;
    if (entry->waits_for && worker_takes_tasks(entry->waits_for))
        return entry->waits_for->instance;
    struct instance *other = group_pick_other(failed->group, failed->uid);
    list_for_each(instance, &failed->group->serving, struct instance, serving_node) {
        if (other && !instance_is_suspect(other))
            break;
        if (!instance_is_suspect(instance) && instance_takes_work(instance))
            other = instance;
    }
    return other;
}

static void wait_for_slot(struct entry *entry, instant now, instant *look_again_at)
{
    struct tasks *tasks = entry->tasks;
    struct instance *other = instance_for_retry(entry, now);
    struct worker *worker = other ? worker_for(tasks, other) : NULL;
    worker = worker && worker_takes_tasks(worker) ? worker : NULL;
    wait_for_worker(entry, worker);
    if (worker) {
        *look_again_at = entry->task->status.retry_at + ELSEWHERE_PATIENCE;
        return;
    }
    backlog_put(&entry->route->backlog, &entry->tasks->runtime->process->hash_seed, &entry->ticket,
                entry->task->priority, entry->task->submitter, &tasks->turns);
    dispatch_stir(tasks, &tasks->stirred_routes, &entry->route->stirred_node);
}

static struct cause *wait_for_key(struct entry *entry, instant now, instant *look_again_at)
{
    int64_t epoch;
    line_hold_key(entry, pool_for_key(entry));
    struct instance *instance = line_key_instance(entry, &epoch);
    wait_for_worker(entry, instance && instance->group ? worker_for(entry->tasks, instance) : NULL);
    if (entry->waits_for)
        return NULL;
    if (now < entry->held_at + WAKE_PATIENCE) {
        *look_again_at = entry->held_at + WAKE_PATIENCE;
        return NULL;
    }
    struct cause why = key_hold_obstacle(entry->hold);
    return cause_format("KeyNotReady", "%s: %s", why.reason, why.message);
}

struct cause *line_join(struct entry *entry, instant now, instant *look_again_at)
{
    route_join(entry);
    struct route *route = entry->route;
    if (!route->has_key) {
        wait_for_slot(entry, now, look_again_at);
    } else if (route->links.length) {
        return wait_for_key(entry, now, look_again_at);
    } else {
        drop_ticket(entry);
        line_release_key(entry);
    }
    return cause_copy(route->links.length ? route->trouble : route->obstacle);
}
