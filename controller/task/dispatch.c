#include "base/text.h"
#include "controller/task/share.h"
#include "controller/task/state.h"

#include <limits.h>

void dispatch_stir(struct tasks *tasks, struct list *list, struct list_node *node)
{
    if (!node->list)
        list_append(list, node);
    timer_start_by(&tasks->dispatch, 0);
}

static struct group *group_of(const struct tasks *tasks, const struct server *server)
{
    return fleet_group(tasks->fleet, server->key);
}

static bool is_same_spec(const struct pool *a, const struct pool *b)
{
    return a && b ? a->object.generation == b->object.generation && text_equal(a->object.uid, b->object.uid) : a == b;
}

static void follow_pool(struct tasks *tasks, struct server *server)
{
    const struct group *group = group_of(tasks, server);
    const struct pool *pool = group ? group->pool : NULL;
    if (is_same_spec(pool, server->pool))
        return;
    server_set_pool(tasks, server, pool);
    list_for_each(worker, &server->workers, struct worker, server_node)
        worker_stir(worker);
}

static void seat_waiting(struct tasks *tasks, struct server *server)
{
    size_t count = 0;
    AUTO_FREE struct backlog **backlogs = memory_new_array(struct backlog *, server->links.length + 1);
    list_for_each(link, &server->links, struct link, server_node) {
        backlogs[count++] = &link->route->backlog;
        dispatch_stir(tasks, &tasks->stirred_routes, &link->route->stirred_node);
    }
    struct ticket *ticket;
    while (server->vacant.length && (ticket = backlogs_take(backlogs, count, &tasks->turns))) {
        struct worker *worker = list_first(&server->vacant, struct worker, vacant_node);
        attempt_seat(container_of(ticket, struct entry, ticket), worker);
        worker_review(worker);
    }
}

static int64_t count_instances(const struct group *group, enum standing standing)
{
    return (int64_t)(group->instances[AGE_CURRENT][standing].length + group->instances[AGE_OLD][standing].length);
}

/* Whether its new pods do not come up. */
static bool is_troubled(const struct group *group)
{
    return group->obstacle && !text_equal(group->obstacle->reason, "PoolFull");
}

/* The first cause is kept while the trouble lasts: Kubernetes' wording alternates, and each change is a write per Task.
 */
static void note_trouble(struct tasks *tasks, struct route *route)
{
    const struct group *stuck = NULL;
    list_for_each(link, &route->links, struct link, route_node) {
        stuck = group_of(tasks, link->server);
        if (!stuck || stuck->serving.length || !is_troubled(stuck)) {
            stuck = NULL;
            break;
        }
    }
    if (route->has_key || !stuck == !route->trouble)
        return;
    free(route->trouble);
    route->trouble = stuck ? cause_format("NoInstance", "the pool %s has no ready instance: %s: %s",
                                          stuck->pool->object.name, stuck->obstacle->reason, stuck->obstacle->message)
                           : NULL;
    list_for_each(entry, &route->entries, struct entry, route_node)
        entry_enqueue(entry);
}

static struct offer offer_of(const struct tasks *tasks, const struct link *link)
{
    const struct server *server = link->server;
    const struct group *group = group_of(tasks, server);
    if (!group)
        return (struct offer){.troubled = true};
    int64_t each = server->pool->tasks.per_instance;
    int64_t starting = count_instances(group, STANDING_STARTING);
    int64_t free = count_instances(group, STANDING_FREE);
    int64_t missing = server->pool->scaling.max_instances - starting - free - count_instances(group, STANDING_BUSY);
    return (struct offer){
        .capacity = {[CAPACITY_SLOTS] = server->spare,
                     [CAPACITY_READY] = group_pick(group) ? MAX(1, free * each + group->room) : 0,
                     [CAPACITY_STARTING] = starting * each,
                     [CAPACITY_GROWTH] = MAX(missing, 0) * each},
        .committed = server->waiting - link->share,
        .troubled = is_troubled(group),
    };
}

static void divide(struct tasks *tasks, struct route *route, struct list *pass)
{
    AUTO_FREE struct offer *offers = memory_new_array(struct offer, route->links.length + 1);
    struct offer *offer = offers;
    list_for_each(link, &route->links, struct link, route_node)
        *offer++ = offer_of(tasks, link);
    share_divide((int64_t)route->backlog.count, offers, route->links.length);
    offer = offers;
    list_for_each(link, &route->links, struct link, route_node) {
        struct server *server = link->server;
        int64_t share = offer++->share;
        if (share != link->share)
            list_append(pass, &server->pass_node);
        server->waiting += share - link->share;
        link->share = share;
        if (share && server->vacant.length)
            dispatch_stir(tasks, &tasks->stirred_servers, &server->stirred_node);
    }
}

/* Asks for slots on the instances that have room, and for pods for the rest. */
static void provide(struct tasks *tasks, struct server *server)
{
    struct group *group = group_of(tasks, server);
    if (!group) {
        server_free_if_unused(tasks, server);
        return;
    }
    struct instance *instance;
    while (server->waiting > server->spare && (instance = group_pick(group))) {
        struct worker *worker = worker_for(tasks, instance);
        int64_t more = MIN(server->waiting - server->spare, group->pool->tasks.per_instance - instance->task_slots);
        if (more <= 0 || !worker_takes_tasks(worker))
            break;
        instance_set_slots(instance, instance->task_slots + (int)more);
        worker_review(worker);
    }
    group_set_demand(group, DEMAND_TASKS, (int)MAX(0, MIN(server->waiting - server->spare, INT_MAX / 2)));
}

/* Every seat is filled and every share settled first, so that no slot or pod is asked for a Task that has one. */
static void dispatch(struct timer *timer)
{
    struct tasks *tasks = container_of(timer, struct tasks, dispatch);
    struct list pass = {0};
    struct worker *worker;
    struct server *server;
    struct route *route;
    if (tasks->unseen || tasks->runtime->ending)
        return;
    while (tasks->stirred_workers.length || tasks->stirred_servers.length || tasks->stirred_routes.length) {
        if ((worker = list_first(&tasks->stirred_workers, struct worker, stirred_node))) {
            /* Without a review it offers no slot and gives none back. */
            if (notes_are_read(tasks->notes, worker->server->key))
                worker_review(worker);
            else
                list_remove(&worker->stirred_node);
        } else if ((server = list_first(&tasks->stirred_servers, struct server, stirred_node))) {
            follow_pool(tasks, server);
            if (tasks->stirred_workers.length)
                continue;
            seat_waiting(tasks, server);
            list_remove(&server->stirred_node);
            list_append(&pass, &server->pass_node);
        } else if ((route = list_first(&tasks->stirred_routes, struct route, stirred_node))) {
            list_remove(&route->stirred_node);
            note_trouble(tasks, route);
            divide(tasks, route, &pass);
        }
    }
    timer_stop(timer);
    while ((server = list_first(&pass, struct server, pass_node))) {
        list_remove(&server->pass_node);
        if (notes_are_read(tasks->notes, server->key))
            provide(tasks, server);
    }
}

void dispatch_resume(struct tasks *tasks, const char *pool_key)
{
    struct server *server = server_for(tasks, pool_key);
    list_for_each(worker, &server->workers, struct worker, server_node)
        worker_stir(worker);
    dispatch_stir(tasks, &tasks->stirred_servers, &server->stirred_node);
}

static void on_group(void *context, struct group *group)
{
    struct tasks *tasks = context;
    dispatch_stir(tasks, &tasks->stirred_servers, &server_for(tasks, group->key)->stirred_node);
}

/* A pool without waiting Tasks has no use for news of its instances. */
static void on_group_stirred(void *context, struct group *group)
{
    struct tasks *tasks = context;
    struct server *server = map_get(&tasks->servers, group->key, struct server, node);
    if (server && server->links.length)
        dispatch_stir(tasks, &tasks->stirred_servers, &server->stirred_node);
}

static void on_instance_changed(void *context, struct instance *instance)
{
    struct worker *worker = instance->task_state;
    if (instance->group)
        on_group_stirred(context, instance->group);
    if (!worker)
        return;
    list_for_each(attempt, &worker->attempts, struct attempt, worker_node)
        attempt_check_instance(attempt, false);
    worker_stir(worker);
}

static void on_instance_gone(UNUSED void *context, struct instance *instance)
{
    if (instance->task_state)
        worker_free(instance->task_state);
}

void dispatch_start(struct tasks *tasks)
{
    const struct runtime *runtime = tasks->runtime;
    timer_init(&tasks->dispatch, runtime->process, dispatch);
    tasks->listener = (struct fleet_listener){.context = tasks,
                                              .instance_changed = on_instance_changed,
                                              .instance_gone = on_instance_gone,
                                              .group_changed = on_group,
                                              .group_stirred = on_group_stirred,
                                              .obstacle_changed = on_group_stirred,
                                              .group_gone = on_group};
    fleet_listen(tasks->fleet, &tasks->listener);
    informer_for_each(pool, runtime->caches.pools, struct pool)
        follow_pool(tasks, server_for(tasks, pool->object.key));
    informer_for_each(pod, runtime->caches.pods, struct pod) {
        struct instance *instance = pod->ledger.task_slots ? fleet_instance(tasks->fleet, pod->object.uid) : NULL;
        if (instance && instance->group)
            worker_for(tasks, instance);
    }
}

void dispatch_stop(struct tasks *tasks)
{
    fleet_unlisten(&tasks->listener);
    map_for_each(server, &tasks->servers, struct server, node) {
        list_for_each(worker, &server->workers, struct worker, server_node)
            worker_free(worker);
        server_set_pool(tasks, server, NULL);
        server_free_if_unused(tasks, server);
    }
    timer_stop(&tasks->dispatch);
}
