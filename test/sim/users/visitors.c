#include "test/sim/users/visitors.h"

#include "base/text.h"
#include "test/sim/users/visit.h"

#define VISITORS_WITHOUT_KEYS 3
#define RETRIES 6

struct visitor {
    struct users *users;
    const struct pool_plan *pool;
    const char *key;
    int *waiting; /* if it insists */
};

static void come(void *context);

static duration choose_pause(const struct visitor *visitor)
{
    struct world *world = visitor->users->world;
    duration idle = visitor->pool->idle_timeout;
    int64_t habit = roll(world, 0, 99);
    if (habit < 78)
        return roll_low(world, 1, 12 * SECOND);
    if (habit < 82)
        return roll(world, idle / 2, idle);
    if (habit >= 92)
        return roll(world, idle, 2 * idle);
    tally(world, CLOSE_RACES);
    return idle + roll(world, -100, 300);
}

static void on_visited(void *context, bool served)
{
    struct visitor *visitor = context;
    struct world *world = visitor->users->world;
    if (visitor->waiting && served)
        --*visitor->waiting;
    else
        later(world->host, visitor->waiting ? 2 * SECOND : choose_pause(visitor), come, visitor);
}

static struct visit_plan choose_visit(struct visitor *visitor)
{
    struct world *world = visitor->users->world;
    struct visit_plan plan = {visitor->pool, visitor->key, .done = on_visited, .context = visitor};
    int64_t habit = roll(world, 0, 99);
    plan.kind = habit < 55 ? VISIT_GET : habit < 94 ? VISIT_POST : habit < 97 ? VISIT_STREAM : VISIT_SOCKET;
    plan.takes = plan.kind >= VISIT_STREAM ? roll(world, SECOND, 45 * SECOND) : roll_low(world, 1, 3 * SECOND);
    if (chance(world, 4))
        plan.patience = roll_low(world, 1, 2 * SECOND);
    return plan;
}

static void come(void *context)
{
    struct visitor *visitor = context;
    struct world *world = visitor->users->world;
    if (visitor->waiting) {
        visit(visitor->users, (struct visit_plan){visitor->pool, visitor->key, VISIT_GET, 1, 0, on_visited, visitor});
    } else if (world->now < visitor->users->until) {
        struct visit_plan plan = choose_visit(visitor);
        visit(visitor->users, plan);
        /* A page's requests come together, and may reach different gateways. */
        for (int64_t more = chance(world, 10) ? roll(world, 1, 3) : 0; more; more--)
            visit(visitor->users, (struct visit_plan){plan.pool, plan.key, VISIT_GET, roll_low(world, 1, SECOND)});
    }
}

static void send_all(struct users *users, const struct pool_plan *pool, int *waiting, duration within)
{
    int count = !pool->has_gateway ? 0 : pool->key_count ? pool->key_count : VISITORS_WITHOUT_KEYS;
    for (int i = 0; i < count; i++) {
        struct visitor *visitor = world_new(users->world, struct visitor);
        *visitor = (struct visitor){users, pool, pool->key_count ? pools_key(pool, i) : NULL, waiting};
        later(users->world->host, roll(users->world, 0, within), come, visitor);
    }
    if (waiting)
        *waiting += count;
}

void visitors_start(struct users *users, const struct pool_plan *pool)
{
    send_all(users, pool, NULL, 20 * SECOND);
}

static void come_once(void *context)
{
    const struct visitor *visitor = context;
    struct world *world = visitor->users->world;
    enum visit_kind kind = chance(world, 50) ? VISIT_GET : VISIT_POST;
    visit(visitor->users, (struct visit_plan){visitor->pool, visitor->key, kind, roll_low(world, 1, SECOND)});
}

static void retry(struct users *users, const struct pool_plan *pool, const char *key)
{
    struct visitor *visitor = world_new(users->world, struct visitor);
    *visitor = (struct visitor){users, pool, world_copy(users->world, key)};
    for (int i = 0; i < RETRIES; i++)
        later(users->world->host, roll_low(users->world, 0, 6 * SECOND), come_once, visitor);
}

void visitors_retry(struct users *users, const struct pool_plan *pool, const struct pod_record *pod)
{
    if (!pool->has_gateway)
        return;
    if (!pool->key_count)
        retry(users, pool, NULL);
    AUTO_SNAPSHOT struct snapshot resources = store_list(users->world, "keyedresources");
    snapshot_for_each(resource, resources) {
        if (text_equal(stored_text(resource, "status", "instanceUID"), pod->node.key))
            retry(users, pool, stored_text(resource, "spec", "key"));
    }
}

void visitors_insist(struct users *users, const struct pool_plan *pool, int *waiting)
{
    send_all(users, pool, waiting, SECOND);
}
