/* Groups the jobs by the pool that they name, and sums up their demand for the fleet. */
#include "controller/cycle/demand.h"

#include "base/text.h"

struct cycle_demands {
    struct fleet *fleet;
    struct key_holds *holds;
    struct reconciler *jobs;
    struct fleet_listener listener;
    struct map pools; /* by namespace/name */
};

/* The jobs that name one pool, whether or not it exists. */
struct pool_jobs {
    struct map_node node;
    char *key;
    struct list demands;
    int needing_instance;
    bool was_serving;
};

struct cycle_demand {
    struct list_node node;
    struct cycle_demands *demands;
    const char *key;
    struct pool_jobs *pool; /* or NULL */
    bool needs_instance;
    struct key_hold *hold;
    char *held; /* the pool's UID and the key */
};

static bool is_serving(const struct pool_state *state)
{
    return state && !pool_state_is_deleted(state) && pool_state_set_size(state, SET_SERVING);
}

static void set_need(struct cycle_demand *demand, bool needs_instance)
{
    struct pool_state *state = fleet_pool(demand->demands->fleet, demand->pool->key);
    demand->pool->needing_instance += needs_instance - demand->needs_instance;
    demand->needs_instance = needs_instance;
    if (state)
        pool_state_set_demand(state, DEMAND_CYCLES, demand->pool->needing_instance);
}

static void enqueue_job(void *context)
{
    const struct cycle_demand *demand = context;
    reconciler_enqueue(demand->demands->jobs, demand->key);
}

/* Holds no key if either is NULL. */
static void set_hold(struct cycle_demand *demand, const struct pool *pool, const char *key)
{
    AUTO_FREE char *held = pool && key ? text_format("%s/%s", pool->object.uid, key) : NULL;
    if (text_equal(held, demand->held))
        return;
    key_hold_release(demand->hold);
    demand->hold = held ? key_hold_acquire(demand->demands->holds, pool, key, enqueue_job, demand) : NULL;
    text_replace(&demand->held, held);
}

static struct pool_jobs *find_pool(const struct cycle_demands *demands, const char *key)
{
    return map_get(&demands->pools, key, struct pool_jobs, node);
}

static void join_pool(struct cycle_demand *demand, const char *key)
{
    struct cycle_demands *demands = demand->demands;
    struct pool_jobs *pool = find_pool(demands, key);
    if (!pool) {
        pool = memory_new(struct pool_jobs);
        *pool = (struct pool_jobs){.key = text_copy(key), .was_serving = is_serving(fleet_pool(demands->fleet, key))};
        map_insert(&demands->pools, &pool->node, pool->key);
    }
    demand->pool = pool;
    list_append(&pool->demands, &demand->node);
}

static void leave_pool(struct cycle_demand *demand)
{
    struct pool_jobs *pool = demand->pool;
    if (!pool)
        return;
    set_hold(demand, NULL, NULL);
    set_need(demand, false);
    list_remove(&demand->node);
    demand->pool = NULL;
    if (pool->demands.length)
        return;
    map_remove(&demand->demands->pools, &pool->node);
    free(pool->key);
    free(pool);
}

struct cycle_demand *cycle_demand_new(struct cycle_demands *demands, const char *key)
{
    struct cycle_demand *demand = memory_new(struct cycle_demand);
    *demand = (struct cycle_demand){.demands = demands, .key = key};
    return demand;
}

void cycle_demand_free(struct cycle_demand *demand)
{
    leave_pool(demand);
    free(demand);
}

void cycle_demand_update(struct cycle_demand *demand, const struct cycle_job *job, const struct pool *pool)
{
    if (!demand->pool || !text_equal(demand->pool->key, job->pool_key)) {
        leave_pool(demand);
        join_pool(demand, job->pool_key);
    }
    set_hold(demand, pool, job->order.key);
    set_need(demand, pool && !job->order.key && job->mode != CYCLE_BROADCAST);
}

const struct key_hold *cycle_demand_hold(const struct cycle_demand *demand)
{
    return demand->hold;
}

static void on_pool_changed(void *context, struct pool_state *state)
{
    struct pool_jobs *pool = find_pool(context, pool_state_key(state));
    if (!pool)
        return;
    pool->was_serving = is_serving(state);
    list_for_each(demand, &pool->demands, struct cycle_demand, node)
        enqueue_job(demand);
}

static void on_counts_changed(void *context, struct pool_state *state)
{
    const struct pool_jobs *pool = find_pool(context, pool_state_key(state));
    if (pool && !pool_state_is_deleted(state) && pool->was_serving != is_serving(state))
        on_pool_changed(context, state);
}

struct cycle_demands *cycle_demands_new(const struct runtime *runtime, struct fleet *fleet, struct key_holds *holds,
                                        struct reconciler *jobs)
{
    struct cycle_demands *demands = memory_new(struct cycle_demands);
    *demands = (struct cycle_demands){fleet,
                                      holds,
                                      jobs,
                                      {.context = demands,
                                       .pool_changed = on_pool_changed,
                                       .pool_counts_changed = on_counts_changed,
                                       .pool_obstacle_changed = on_pool_changed}};
    map_init(&demands->pools, &runtime->process->hash_seed);
    fleet_listen(fleet, &demands->listener);
    return demands;
}

void cycle_demands_free(struct cycle_demands *demands)
{
    fleet_unlisten(&demands->listener);
    free(demands);
}
