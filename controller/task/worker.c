#include "controller/task/state.h"

/* A slot that has had no Task for this long is given back. Until then the next Task needs no write to the Pod. */
#define LINGER SECOND

void worker_stir(struct worker *worker)
{
    dispatch_stir(worker->tasks, &worker->tasks->stirred_workers, &worker->stirred_node);
}

static void on_linger(struct timer *timer)
{
    struct worker *worker = container_of(timer, struct worker, linger);
    int running = (int)worker->attempts.length;
    int needed = MAX(worker->peak, running);
    if (!worker->server->waiting && needed < worker->instance->task_slots)
        instance_set_slots(worker->instance, needed);
    worker->peak = running;
    worker_stir(worker);
}

struct worker *worker_for(struct tasks *tasks, struct instance *instance)
{
    if (instance->task_state)
        return instance->task_state;
    struct worker *worker = instance->task_state = memory_new(struct worker);
    *worker = (struct worker){.tasks = tasks,
                              .server = server_for(tasks, instance->group->key),
                              .instance = instance,
                              .has_run = instance->task_slots > 0};
    timer_init(&worker->linger, tasks->runtime->process, on_linger);
    list_append(&worker->server->workers, &worker->server_node);
    worker_stir(worker);
    return worker;
}

static struct entry *take_waiting(struct worker *worker)
{
    struct backlog *backlog = &worker->backlog;
    struct ticket *ticket = backlogs_take(&backlog, 1, &worker->tasks->turns);
    struct entry *entry = container_of(ticket, struct entry, ticket);
    entry->waits_for = NULL;
    return entry;
}

void worker_free(struct worker *worker)
{
    struct tasks *tasks = worker->tasks;
    list_for_each(attempt, &worker->attempts, struct attempt, worker_node)
        attempt_check_instance(attempt, true);
    while (worker->backlog.count)
        entry_enqueue(take_waiting(worker));
    worker->server->spare -= worker->spare;
    dispatch_stir(tasks, &tasks->stirred_servers, &worker->server->stirred_node);
    worker->instance->task_state = NULL;
    timer_stop(&worker->linger);
    list_remove(&worker->server_node);
    list_remove(&worker->vacant_node);
    list_remove(&worker->stirred_node);
    free(worker);
}

static const struct pool *live_pool(const struct worker *worker)
{
    const struct group *group = worker->instance->group;
    return group && !group->deleted && group->pool && group->pool->tasks.present ? group->pool : NULL;
}

bool worker_takes_tasks(const struct worker *worker)
{
    const struct pool *pool = live_pool(worker);
    return pool && !pool->keys.present && (pool->reuse || !worker->has_run) && instance_takes_work(worker->instance);
}

static void seat_retries(struct worker *worker, const struct pool *pool)
{
    struct instance *instance = worker->instance;
    if (!worker_takes_tasks(worker)) {
        while (worker->backlog.count)
            entry_enqueue(take_waiting(worker));
        return;
    }
    int wanted = (int)MIN(worker->attempts.length + worker->backlog.count, (size_t)pool->tasks.per_instance);
    instance_set_slots(instance, MAX(instance->task_slots, wanted));
    while (worker->backlog.count && (int)worker->attempts.length < instance_granted_slots(instance))
        attempt_seat(take_waiting(worker), worker);
}

static void seat_backlog(struct worker *worker)
{
    const struct pool *pool = live_pool(worker);
    if (!pool || worker->tasks->runtime->ending || !worker->backlog.count)
        return;
    if (!pool->keys.present)
        seat_retries(worker, pool);
    while (pool->keys.present && worker->backlog.count && (int)worker->attempts.length < pool->tasks.per_instance)
        attempt_seat(take_waiting(worker), worker);
}

void worker_review(struct worker *worker)
{
    struct tasks *tasks = worker->tasks;
    struct instance *instance = worker->instance;
    struct server *server = worker->server;
    seat_backlog(worker);

    int running = (int)worker->attempts.length;
    int allowed = worker_takes_tasks(worker) ? instance->group->pool->tasks.per_instance : 0;
    if (instance->task_slots > MAX(allowed, running))
        instance_set_slots(instance, MAX(allowed, running));
    int spare = MAX(instance->task_slots - running, 0);
    server->spare += spare - worker->spare;
    worker->spare = spare;
    worker->peak = MAX(worker->peak, running);

    /* The most recently used comes first, so that the others fall idle and the pool can shrink. */
    if (!spare || instance_granted_slots(instance) <= running)
        list_remove(&worker->vacant_node);
    else if (!worker->vacant_node.list)
        list_prepend(&server->vacant, &worker->vacant_node);
    if (spare && !timer_active(&worker->linger))
        timer_start(&worker->linger, LINGER);

    list_remove(&worker->stirred_node);
    dispatch_stir(tasks, &tasks->stirred_servers, &server->stirred_node);
    if (!running && !instance->task_slots && !worker->backlog.count)
        worker_free(worker);
}
