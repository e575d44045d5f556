/* Keeps each worker's slots in step with its Tasks, and sums them up for each pool. */
#include "controller/task/workers.h"

#include "base/text.h"

/* A slot that has had no Task for this long is given back. Until then the next Task needs no write to the Pod. */
#define LINGER SECOND

struct workers {
    struct process *process;
    void (*dirtied)(void *context);
    void *context;
    struct map by_uid; /* which they borrow from the fleet */
    struct map pools;  /* by namespace/name */
    struct list dirty;
    uint64_t turns;
};

/* A pool that has workers. */
struct pool_workers {
    struct map_node node;
    char *key;
    struct list all, vacant;
    int64_t spare;
};

struct worker {
    struct map_node node;
    struct list_node pool_node, vacant_node, dirty_node;
    struct workers *workers;
    struct pool_workers *pool;
    struct instance *instance;
    struct list slots; /* that are lent out */
    struct backlog backlog;
    struct timer linger;
    int spare;
    int peak; /* of slots in use, while `linger` ran */
    bool lingered;
    bool has_run; /* a Task has run there, or may have under an earlier leader */
};

struct task_slot {
    struct list_node node;
    struct worker *worker; /* NULL once the instance has gone */
    void (*changed)(void *context);
    void *context;
};

struct workers *workers_new(struct process *process, void (*dirtied)(void *context), void *context)
{
    struct workers *workers = memory_new(struct workers);
    *workers = (struct workers){process, dirtied, context};
    map_init(&workers->by_uid, &process->hash_seed);
    map_init(&workers->pools, &process->hash_seed);
    return workers;
}

static void worker_free(struct worker *worker)
{
    struct pool_workers *pool = worker->pool;
    pool->spare -= worker->spare;
    map_remove(&worker->workers->by_uid, &worker->node);
    list_remove(&worker->pool_node);
    list_remove(&worker->vacant_node);
    list_remove(&worker->dirty_node);
    timer_stop(&worker->linger);
    if (!pool->all.length) {
        map_remove(&worker->workers->pools, &pool->node);
        free(pool->key);
        free(pool);
    }
    free(worker);
}

void workers_free(struct workers *workers)
{
    map_for_each(worker, &workers->by_uid, struct worker, node)
        worker_free(worker);
    free(workers);
}

void worker_mark_dirty(struct worker *worker)
{
    struct workers *workers = worker->workers;
    if (!worker->dirty_node.list)
        list_append(&workers->dirty, &worker->dirty_node);
    workers->dirtied(workers->context);
}

void worker_mark_clean(struct worker *worker)
{
    list_remove(&worker->dirty_node);
}

struct worker *workers_first_dirty(const struct workers *workers)
{
    return list_first(&workers->dirty, struct worker, dirty_node);
}

static struct pool_workers *find_pool(const struct workers *workers, const char *key)
{
    return map_get(&workers->pools, key, struct pool_workers, node);
}

static struct pool_workers *pool_for(struct workers *workers, const char *key)
{
    struct pool_workers *pool = find_pool(workers, key);
    if (!pool) {
        pool = memory_new(struct pool_workers);
        pool->key = text_copy(key);
        map_insert(&workers->pools, &pool->node, pool->key);
    }
    return pool;
}

static void on_lingered(struct timer *timer)
{
    struct worker *worker = container_of(timer, struct worker, linger);
    worker->lingered = true;
    worker_mark_dirty(worker);
}

struct worker *workers_find(const struct workers *workers, const struct instance *instance)
{
    return map_get(&workers->by_uid, instance_uid(instance), struct worker, node);
}

struct worker *workers_get(struct workers *workers, struct instance *instance)
{
    struct worker *worker = workers_find(workers, instance);
    if (worker)
        return worker;
    worker = memory_new(struct worker);
    *worker = (struct worker){.workers = workers,
                              .pool = pool_for(workers, pool_state_key(instance_pool_state(instance))),
                              .instance = instance,
                              .has_run = instance_wanted_slots(instance) > 0};
    timer_init(&worker->linger, workers->process, on_lingered);
    map_insert(&workers->by_uid, &worker->node, instance_uid(instance));
    list_append(&worker->pool->all, &worker->pool_node);
    worker_mark_dirty(worker);
    return worker;
}

void workers_mark_pool_dirty(const struct workers *workers, const char *pool_key)
{
    const struct pool_workers *pool = find_pool(workers, pool_key);
    if (!pool)
        return;
    list_for_each(worker, &pool->all, struct worker, pool_node)
        worker_mark_dirty(worker);
}

int64_t workers_spare_slots(const struct workers *workers, const char *pool_key)
{
    const struct pool_workers *pool = find_pool(workers, pool_key);
    return pool ? pool->spare : 0;
}

struct worker *workers_first_vacant(const struct workers *workers, const char *pool_key)
{
    const struct pool_workers *pool = find_pool(workers, pool_key);
    return pool ? list_first(&pool->vacant, struct worker, vacant_node) : NULL;
}

struct instance *worker_instance(const struct worker *worker)
{
    return worker->instance;
}

const char *worker_pool_key(const struct worker *worker)
{
    return worker->pool->key;
}

/* NULL unless the Pool exists and runs Tasks. */
static const struct pool *live_pool(const struct worker *worker)
{
    const struct pool *pool = instance_pool(worker->instance);
    return pool && pool->tasks.present && !pool_state_is_deleted(instance_pool_state(worker->instance)) ? pool : NULL;
}

bool worker_takes_tasks(const struct worker *worker)
{
    const struct pool *pool = live_pool(worker);
    return pool && !pool->keys.present && (pool->reuse || !worker->has_run) && instance_takes_work(worker->instance);
}

void worker_note_change(struct worker *worker)
{
    list_for_each(slot, &worker->slots, struct task_slot, node)
        slot->changed(slot->context);
    worker_mark_dirty(worker);
}

void worker_remove(struct worker *worker)
{
    list_for_each(slot, &worker->slots, struct task_slot, node) {
        list_remove(&slot->node);
        slot->worker = NULL;
        slot->changed(slot->context);
    }
    worker_free(worker);
}

void worker_enqueue(struct worker *worker, struct backlog_item *item, const struct task *task)
{
    struct workers *workers = worker->workers;
    backlog_put(&worker->backlog, &workers->process->hash_seed, item, task->priority, task->submitter, &workers->turns);
    worker_mark_dirty(worker);
}

struct backlog_item *worker_dequeue(struct worker *worker)
{
    struct backlog *backlog = &worker->backlog;
    return backlogs_take(&backlog, 1, &worker->workers->turns);
}

struct backlog_item *worker_dequeue_rejected(struct worker *worker)
{
    const struct pool *pool = worker->backlog.count ? live_pool(worker) : NULL;
    return pool && !pool->keys.present && !worker_takes_tasks(worker) ? worker_dequeue(worker) : NULL;
}

/* In a pool with keys the key's claim holds the instance, so a Task needs no slot on the Pod. */
struct backlog_item *worker_dequeue_runnable(struct worker *worker)
{
    const struct pool *pool = worker->backlog.count ? live_pool(worker) : NULL;
    if (!pool || (!pool->keys.present && !worker_takes_tasks(worker)))
        return NULL;
    int limit = pool->tasks.per_instance;
    if (!pool->keys.present) {
        int wanted = (int)MIN(worker->slots.length + worker->backlog.count, (size_t)limit);
        instance_set_slots(worker->instance, MAX(instance_wanted_slots(worker->instance), wanted));
        limit = instance_granted_slots(worker->instance);
    }
    return (int)worker->slots.length < limit ? worker_dequeue(worker) : NULL;
}

struct task_slot *worker_take_slot(struct worker *worker)
{
    struct task_slot *slot = memory_new(struct task_slot);
    slot->worker = worker;
    list_append(&worker->slots, &slot->node);
    worker_mark_dirty(worker);
    return slot;
}

static void give_back_slots(struct worker *worker, bool pool_has_waiting)
{
    int running = (int)worker->slots.length;
    int allowed = worker_takes_tasks(worker) ? instance_pool(worker->instance)->tasks.per_instance : 0;
    if (worker->lingered && !pool_has_waiting)
        allowed = MIN(allowed, worker->peak);
    worker->peak = worker->lingered ? running : MAX(worker->peak, running);
    worker->lingered = false;
    if (instance_wanted_slots(worker->instance) > MAX(allowed, running))
        instance_set_slots(worker->instance, MAX(allowed, running));
}

void worker_review(struct worker *worker, bool pool_has_waiting)
{
    give_back_slots(worker, pool_has_waiting);
    int running = (int)worker->slots.length;
    int wanted = instance_wanted_slots(worker->instance);
    int spare = MAX(wanted - running, 0);
    worker->pool->spare += spare - worker->spare;
    worker->spare = spare;

    /* The most recently used comes first, so that the others fall idle and the pool can shrink. */
    if (instance_granted_slots(worker->instance) <= running)
        list_remove(&worker->vacant_node);
    else if (!worker->vacant_node.list)
        list_prepend(&worker->pool->vacant, &worker->vacant_node);
    if (spare && !timer_active(&worker->linger))
        timer_start(&worker->linger, LINGER);

    worker_mark_clean(worker);
    if (!running && !wanted && !worker->backlog.count)
        worker_free(worker);
}

void task_slot_watch(struct task_slot *slot, void (*changed)(void *context), void *context)
{
    slot->changed = changed;
    slot->context = context;
}

struct instance *task_slot_instance(const struct task_slot *slot)
{
    return slot && slot->worker ? slot->worker->instance : NULL;
}

bool task_slot_is_usable(const struct task_slot *slot)
{
    return slot->worker && worker_takes_tasks(slot->worker);
}

void task_slot_note_run(const struct task_slot *slot)
{
    slot->worker->has_run = true;
}

void task_slot_release(struct task_slot *slot)
{
    if (!slot)
        return;
    list_remove(&slot->node);
    if (slot->worker)
        worker_mark_dirty(slot->worker);
    free(slot);
}
