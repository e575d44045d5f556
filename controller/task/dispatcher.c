/* Groups waiting Tasks into classes, divides each class among its pools, and fills the pools' slots. */
#include "controller/task/dispatcher.h"

#include "base/text.h"
#include "controller/task/pool_match.h"
#include "controller/task/share.h"

#include <limits.h>

struct dispatcher {
    struct dispatcher_options options;
    struct fleet_listener listener;
    struct pool_catalog *catalog;
    struct workers *workers;
    struct map classes, pools;
    struct list dirty_classes, dirty_pools;
    struct timer run;
    uint64_t turns;
    bool open;
};

/* The waiting Tasks that ask the same of a pool, so that the same pools can run them all. */
struct task_class {
    struct map_node node;
    struct list_node dirty_node;
    struct dispatcher *dispatcher;
    char *name;
    bool has_key;
    struct pool_match *match;
    struct list members;
    struct backlog backlog; /* those that any instance may run */
    struct list links;      /* in the order of the match */
    struct cause *trouble;  /* why none of its pools has an instance */
};

/* A pool, by its `namespace/name`. */
struct task_pool {
    struct map_node node;
    struct list_node dirty_node, pass_node;
    char *key;
    const struct pool *pool; /* as the catalog has it, or NULL */
    struct list links;
    int64_t waiting; /* the sum of its links' shares */
    int queued;      /* the members of its links' classes */
};

/* Says that a pool can run a class. */
struct class_link {
    struct list_node class_node, pool_node;
    struct task_class *class;
    struct task_pool *pool;
    int64_t share; /* of the class's backlog that counts toward this pool */
};

struct waiting_task {
    struct backlog_item item;
    struct list_node class_node;
    struct task_class *class;
    struct worker *worker; /* whose backlog has the item, or NULL */
    const char *key;
};

static void run_soon(void *context)
{
    timer_start_by(&((struct dispatcher *)context)->run, 0);
}

static void mark_class_dirty(struct task_class *class)
{
    if (!class->dirty_node.list)
        list_append(&class->dispatcher->dirty_classes, &class->dirty_node);
    run_soon(class->dispatcher);
}

static void mark_pool_dirty(struct dispatcher *dispatcher, struct task_pool *pool)
{
    if (!pool->dirty_node.list)
        list_append(&dispatcher->dirty_pools, &pool->dirty_node);
    run_soon(dispatcher);
}

static struct task_pool *pool_for(struct dispatcher *dispatcher, const char *key)
{
    struct task_pool *pool = map_get(&dispatcher->pools, key, struct task_pool, node);
    if (!pool) {
        pool = memory_new(struct task_pool);
        pool->key = text_copy(key);
        map_insert(&dispatcher->pools, &pool->node, pool->key);
    }
    return pool;
}

static void pool_free(struct dispatcher *dispatcher, struct task_pool *pool)
{
    map_remove(&dispatcher->pools, &pool->node);
    list_remove(&pool->dirty_node);
    free(pool->key);
    free(pool);
}

static struct pool_state *state_of(const struct dispatcher *dispatcher, const struct task_pool *pool)
{
    return fleet_pool(dispatcher->options.fleet, pool->key);
}

static void enqueue_members(const struct task_class *class)
{
    list_for_each(waiting, &class->members, struct waiting_task, class_node)
        reconciler_enqueue(class->dispatcher->options.tasks, waiting->key);
}

/* Tells each of the class's pools that it has this many more members, or fewer. */
static void count_members(const struct task_class *class, int change)
{
    list_for_each(link, &class->links, struct class_link, class_node) {
        struct pool_state *state = state_of(class->dispatcher, link->pool);
        link->pool->queued += change;
        if (state)
            pool_state_set_queued_tasks(state, link->pool->queued);
    }
}

static void link_class(struct task_class *class)
{
    for (const struct pool *const *pool = pool_match_pools(class->match); *pool; pool++) {
        struct class_link *link = memory_new(struct class_link);
        *link = (struct class_link){.class = class, .pool = pool_for(class->dispatcher, (*pool)->object.key)};
        list_append(&class->links, &link->class_node);
        list_append(&link->pool->links, &link->pool_node);
    }
    count_members(class, (int)class->members.length);
}

static void unlink_class(struct task_class *class)
{
    count_members(class, -(int)class->members.length);
    list_for_each(link, &class->links, struct class_link, class_node) {
        link->pool->waiting -= link->share;
        if (link->share)
            mark_pool_dirty(class->dispatcher, link->pool);
        list_remove(&link->class_node);
        list_remove(&link->pool_node);
        free(link);
    }
}

static void on_match_changed(void *context, bool obstacle_changed)
{
    struct task_class *class = context;
    unlink_class(class);
    link_class(class);
    mark_class_dirty(class);
    /* A Task with a key chooses its pool itself. */
    if (obstacle_changed || class->has_key)
        enqueue_members(class);
}

static struct task_class *class_for(struct dispatcher *dispatcher, const struct task *task)
{
    AUTO_FREE char *name = pool_match_name(task);
    struct task_class *class = map_get(&dispatcher->classes, name, struct task_class, node);
    if (class)
        return class;
    class = memory_new(struct task_class);
    *class = (struct task_class){.dispatcher = dispatcher, .name = text_copy(name), .has_key = task->order.key != NULL};
    class->match = pool_match_new(dispatcher->catalog, task, on_match_changed, class);
    map_insert(&dispatcher->classes, &class->node, class->name);
    link_class(class);
    return class;
}

static void class_free(struct task_class *class)
{
    unlink_class(class);
    map_remove(&class->dispatcher->classes, &class->node);
    list_remove(&class->dirty_node);
    pool_match_free(class->match);
    free(class->trouble);
    free(class->name);
    free(class);
}

struct waiting_task *waiting_task_new(struct dispatcher *dispatcher, const struct task *task, const char *key,
                                      uint64_t sequence)
{
    struct waiting_task *waiting = memory_new(struct waiting_task);
    *waiting =
        (struct waiting_task){{task->object.created_at, sequence}, .class = class_for(dispatcher, task), .key = key};
    list_append(&waiting->class->members, &waiting->class_node);
    count_members(waiting->class, 1);
    return waiting;
}

void waiting_task_unqueue(struct waiting_task *waiting)
{
    if (waiting->worker)
        worker_mark_dirty(waiting->worker);
    else if (backlog_holds(&waiting->item))
        mark_class_dirty(waiting->class);
    backlog_remove(&waiting->item);
    waiting->worker = NULL;
}

void waiting_task_free(struct waiting_task *waiting)
{
    if (!waiting)
        return;
    waiting_task_unqueue(waiting);
    list_remove(&waiting->class_node);
    count_members(waiting->class, -1);
    if (!waiting->class->members.length)
        class_free(waiting->class);
    free(waiting);
}

bool waiting_task_fits(const struct waiting_task *waiting, const struct task *task)
{
    AUTO_FREE char *name = pool_match_name(task);
    return text_equal(waiting->class->name, name);
}

const struct pool *const *waiting_task_pools(const struct waiting_task *waiting)
{
    return pool_match_pools(waiting->class->match);
}

const struct cause *waiting_task_obstacle(const struct waiting_task *waiting)
{
    return waiting->class->links.length ? waiting->class->trouble : pool_match_obstacle(waiting->class->match);
}

void waiting_task_queue(struct waiting_task *waiting, const struct task *task, struct instance *instance)
{
    struct dispatcher *dispatcher = waiting->class->dispatcher;
    struct worker *worker = instance ? workers_get(dispatcher->workers, instance) : NULL;
    if (worker != waiting->worker)
        waiting_task_unqueue(waiting);
    waiting->worker = worker;
    if (worker) {
        worker_enqueue(worker, &waiting->item, task);
        return;
    }
    backlog_put(&waiting->class->backlog, &dispatcher->options.runtime->process->hash_seed, &waiting->item,
                task->priority, task->submitter, &dispatcher->turns);
    mark_class_dirty(waiting->class);
}

struct instance *waiting_task_instance(const struct waiting_task *waiting)
{
    return waiting->worker ? worker_instance(waiting->worker) : NULL;
}

/* These two take an item that has just left its backlog. */
static void grant(const struct dispatcher *dispatcher, struct backlog_item *item, struct worker *worker)
{
    struct waiting_task *waiting = container_of(item, struct waiting_task, item);
    waiting->worker = NULL;
    dispatcher->options.granted(dispatcher->options.context, waiting->key, worker_take_slot(worker));
}

static void send_back(const struct dispatcher *dispatcher, struct backlog_item *item)
{
    struct waiting_task *waiting = container_of(item, struct waiting_task, item);
    waiting->worker = NULL;
    reconciler_enqueue(dispatcher->options.tasks, waiting->key);
}

/* May free the worker. */
static void review_worker(struct dispatcher *dispatcher, struct worker *worker)
{
    struct task_pool *pool = pool_for(dispatcher, worker_pool_key(worker));
    for (struct backlog_item *item; (item = worker_dequeue_rejected(worker));)
        send_back(dispatcher, item);
    for (struct backlog_item *item; (item = worker_dequeue_runnable(worker));)
        grant(dispatcher, item, worker);
    worker_review(worker, pool->waiting > 0);
    mark_pool_dirty(dispatcher, pool);
}

static bool is_same_spec(const struct pool *a, const struct pool *b)
{
    return a && b ? a->object.generation == b->object.generation && text_equal(a->object.uid, b->object.uid) : a == b;
}

static void set_spec(struct dispatcher *dispatcher, struct task_pool *pool, const struct pool *spec)
{
    const struct pool *old = pool->pool;
    if (is_same_spec(old, spec))
        return;
    pool->pool = object_retain(spec);
    pool_catalog_replace(dispatcher->catalog, old, spec);
    object_release(old);
    workers_mark_pool_dirty(dispatcher->workers, pool->key);
}

static void fill_slots(struct dispatcher *dispatcher, const struct task_pool *pool)
{
    size_t count = 0;
    AUTO_FREE struct backlog **backlogs = memory_new_array(struct backlog *, pool->links.length + 1);
    list_for_each(link, &pool->links, struct class_link, pool_node) {
        backlogs[count++] = &link->class->backlog;
        mark_class_dirty(link->class);
    }
    struct worker *worker;
    struct backlog_item *item;
    while ((worker = workers_first_vacant(dispatcher->workers, pool->key)) &&
           (item = backlogs_take(backlogs, count, &dispatcher->turns))) {
        grant(dispatcher, item, worker);
        review_worker(dispatcher, worker);
    }
}

/* The first cause is kept while the trouble lasts. Kubernetes' wording alternates, and each change costs a write per
 * Task. */
static void note_trouble(struct task_class *class)
{
    const struct pool_state *stuck = NULL;
    list_for_each(link, &class->links, struct class_link, class_node) {
        stuck = state_of(class->dispatcher, link->pool);
        if (!stuck || pool_state_set_size(stuck, SET_SERVING) || !pool_state_is_troubled(stuck)) {
            stuck = NULL;
            break;
        }
    }
    if (class->has_key || !stuck == !class->trouble)
        return;
    free(class->trouble);
    class->trouble = stuck ? cause_format("NoInstance", "the pool %s has no ready instance: %s: %s",
                                          pool_state_pool(stuck)->object.name, pool_state_obstacle(stuck)->reason,
                                          pool_state_obstacle(stuck)->message)
                           : NULL;
    enqueue_members(class);
}

static struct pool_offer offer_of(const struct dispatcher *dispatcher, const struct class_link *link)
{
    const struct task_pool *pool = link->pool;
    const struct pool_state *state = state_of(dispatcher, pool);
    if (!state)
        return (struct pool_offer){.troubled = true};
    int64_t each = pool->pool->tasks.per_instance;
    int64_t starting = pool_state_total(state, PHASE_STARTING);
    int64_t free = pool_state_total(state, PHASE_FREE);
    int64_t missing = pool->pool->scaling.max_instances - starting - free - pool_state_total(state, PHASE_BUSY);
    return (struct pool_offer){
        .capacity = {[CAPACITY_SLOTS] = workers_spare_slots(dispatcher->workers, pool->key),
                     [CAPACITY_READY] =
                         pool_state_pick(state) ? MAX(1, free * each + pool_state_figures(state)->room) : 0,
                     [CAPACITY_STARTING] = starting * each,
                     [CAPACITY_GROWTH] = MAX(missing, 0) * each},
        .committed = pool->waiting - link->share,
        .troubled = pool_state_is_troubled(state),
    };
}

/* Adds the pools whose share has changed to `pass`. */
static void divide(struct task_class *class, struct list *pass)
{
    struct dispatcher *dispatcher = class->dispatcher;
    AUTO_FREE struct pool_offer *offers = memory_new_array(struct pool_offer, class->links.length + 1);
    struct pool_offer *offer = offers;
    list_for_each(link, &class->links, struct class_link, class_node)
        *offer++ = offer_of(dispatcher, link);
    share_divide((int64_t) class->backlog.count, offers, class->links.length);
    offer = offers;
    list_for_each(link, &class->links, struct class_link, class_node) {
        struct task_pool *pool = link->pool;
        int64_t share = offer++->share;
        if (share != link->share)
            list_append(pass, &pool->pass_node);
        pool->waiting += share - link->share;
        link->share = share;
        if (share && workers_first_vacant(dispatcher->workers, pool->key))
            mark_pool_dirty(dispatcher, pool);
    }
}

static int64_t missing_slots(const struct dispatcher *dispatcher, const struct task_pool *pool)
{
    int64_t missing = pool->waiting - workers_spare_slots(dispatcher->workers, pool->key);
    return MAX(missing, 0);
}

/* Asks for slots on the instances that have room, and for pods for the rest. */
static void provide(struct dispatcher *dispatcher, const struct task_pool *pool, struct pool_state *state)
{
    struct instance *instance;
    int64_t missing;
    while ((missing = missing_slots(dispatcher, pool)) && (instance = pool_state_pick(state))) {
        struct worker *worker = workers_get(dispatcher->workers, instance);
        int slots = instance_wanted_slots(instance);
        int64_t more = MIN(missing, pool_state_pool(state)->tasks.per_instance - slots);
        if (more <= 0 || !worker_takes_tasks(worker))
            break;
        instance_set_slots(instance, slots + (int)more);
        review_worker(dispatcher, worker);
    }
    pool_state_set_demand(state, DEMAND_TASKS, (int)MIN(missing, INT_MAX / 2));
}

/* Handles one dirty thing: workers before pools, and pools before classes. Returns false if there is none. */
static bool settle_one(struct dispatcher *dispatcher, struct list *pass)
{
    struct worker *worker = workers_first_dirty(dispatcher->workers);
    struct task_pool *pool = list_first(&dispatcher->dirty_pools, struct task_pool, dirty_node);
    struct task_class *class = list_first(&dispatcher->dirty_classes, struct task_class, dirty_node);
    if (worker && pod_notes_are_known(dispatcher->options.notes, worker_pool_key(worker))) {
        review_worker(dispatcher, worker);
    } else if (worker) {
        /* Without a review it offers no slot and gives none back. */
        worker_mark_clean(worker);
    } else if (pool) {
        set_spec(dispatcher, pool, pool_state_pool(state_of(dispatcher, pool)));
        if (workers_first_dirty(dispatcher->workers))
            return true;
        fill_slots(dispatcher, pool);
        list_remove(&pool->dirty_node);
        list_append(pass, &pool->pass_node);
    } else if (class) {
        list_remove(&class->dirty_node);
        note_trouble(class);
        divide(class, pass);
    }
    return worker || pool || class;
}

/* Slots are filled and shares are settled first, so that no slot or pod is asked for a Task that has one. */
static void dispatch(struct timer *timer)
{
    struct dispatcher *dispatcher = container_of(timer, struct dispatcher, run);
    struct list pass = {0};
    if (!dispatcher->open || dispatcher->options.runtime->ending)
        return;
    while (settle_one(dispatcher, &pass))
        continue;
    timer_stop(timer);
    for (struct task_pool *pool; (pool = list_first(&pass, struct task_pool, pass_node));) {
        struct pool_state *state = state_of(dispatcher, pool);
        list_remove(&pool->pass_node);
        if (state && pod_notes_are_known(dispatcher->options.notes, pool->key))
            provide(dispatcher, pool, state);
        else if (!state && !pool->pool)
            pool_free(dispatcher, pool);
    }
}

static void on_pool_changed(void *context, struct pool_state *state)
{
    mark_pool_dirty(context, pool_for(context, pool_state_key(state)));
}

/* A pool without waiting Tasks has no use for news of its instances. */
static void on_pool_counts_changed(void *context, struct pool_state *state)
{
    struct dispatcher *dispatcher = context;
    struct task_pool *pool = map_get(&dispatcher->pools, pool_state_key(state), struct task_pool, node);
    if (pool && pool->links.length)
        mark_pool_dirty(dispatcher, pool);
}

static void on_instance_changed(void *context, struct instance *instance)
{
    struct worker *worker = workers_find(((struct dispatcher *)context)->workers, instance);
    if (worker)
        worker_note_change(worker);
}

static void on_instance_gone(void *context, struct instance *instance, UNUSED struct pool_state *former)
{
    struct dispatcher *dispatcher = context;
    struct worker *worker = workers_find(dispatcher->workers, instance);
    if (!worker)
        return;
    for (struct backlog_item *item; (item = worker_dequeue(worker));)
        send_back(dispatcher, item);
    mark_pool_dirty(dispatcher, pool_for(dispatcher, worker_pool_key(worker)));
    worker_remove(worker);
}

struct dispatcher *dispatcher_new(struct dispatcher_options options)
{
    const struct runtime *runtime = options.runtime;
    struct dispatcher *dispatcher = memory_new(struct dispatcher);
    *dispatcher = (struct dispatcher){
        .options = options,
        .listener = {.context = dispatcher,
                     .pool_changed = on_pool_changed,
                     .pool_counts_changed = on_pool_counts_changed,
                     .pool_obstacle_changed = on_pool_counts_changed,
                     .instance_changed = on_instance_changed,
                     .instance_gone = on_instance_gone},
        .catalog = pool_catalog_new(&runtime->process->hash_seed),
        .workers = workers_new(runtime->process, run_soon, dispatcher),
    };
    map_init(&dispatcher->classes, &runtime->process->hash_seed);
    map_init(&dispatcher->pools, &runtime->process->hash_seed);
    timer_init(&dispatcher->run, runtime->process, dispatch);
    fleet_listen(options.fleet, &dispatcher->listener);
    informer_for_each(spec, runtime->caches.pools, struct pool) {
        const struct pool_state *state = fleet_pool(options.fleet, spec->object.key);
        if (state)
            set_spec(dispatcher, pool_for(dispatcher, spec->object.key), pool_state_pool(state));
    }
    informer_for_each(pod, runtime->caches.pods, struct pod) {
        struct instance *instance = pod->ledger.task_slots ? fleet_instance(options.fleet, pod->object.uid) : NULL;
        if (instance && instance_pool_state(instance))
            workers_get(dispatcher->workers, instance);
    }
    return dispatcher;
}

void dispatcher_free(struct dispatcher *dispatcher)
{
    fleet_unlisten(&dispatcher->listener);
    map_for_each(pool, &dispatcher->pools, struct task_pool, node) {
        set_spec(dispatcher, pool, NULL);
        pool_free(dispatcher, pool);
    }
    workers_free(dispatcher->workers);
    pool_catalog_free(dispatcher->catalog);
    timer_stop(&dispatcher->run);
    free(dispatcher);
}

void dispatcher_open(struct dispatcher *dispatcher)
{
    dispatcher->open = true;
    run_soon(dispatcher);
}

void dispatcher_resume_pool(struct dispatcher *dispatcher, const char *pool_key)
{
    workers_mark_pool_dirty(dispatcher->workers, pool_key);
    mark_pool_dirty(dispatcher, pool_for(dispatcher, pool_key));
}

struct task_slot *dispatcher_adopt(struct dispatcher *dispatcher, struct instance *instance)
{
    return worker_take_slot(workers_get(dispatcher->workers, instance));
}

bool dispatcher_can_use(struct dispatcher *dispatcher, struct instance *instance)
{
    return worker_takes_tasks(workers_get(dispatcher->workers, instance));
}
