#include "test/sim/users/cycles.h"

#include "base/text.h"
#include "test/sim/core/trouble.h"

struct cycle_plan {
    struct users *users;
    const struct pool_plan *pool;
    const char *mode;
};

static void create(const struct cycle_plan *plan)
{
    struct world *world = plan->users->world;
    const struct pool_plan *pool = plan->pool;
    /* Such a call is still running when the next leader begins. */
    bool slow = chance(world, 30);
    struct script script = {++plan->users->last_id,
                            (int)(slow ? roll(world, 20 * SECOND, 28 * SECOND) : roll_low(world, 1, 3 * SECOND))};
    AUTO_BUFFER struct buffer spec = {0};
    buffer_printf(&spec, "'delay':'%dms',", (int)roll(world, 500, 10 * SECOND));
    buffer_printf(&spec, "'handler':'%s',", chance(world, 70) ? "http" : "exec");
    buffer_printf(&spec, "'timeout':'%ds',", slow ? 30 : (int)roll(world, 5, 30));
    if (pool->key_count && text_equal(plan->mode, "Standalone"))
        buffer_printf(&spec, "'key':'%s',", pools_key(pool, 1));
    if (text_equal(plan->mode, "Sharding"))
        buffer_append_text(&spec, "'shards':[{},{},{}],");
    if (chance(world, 20))
        buffer_append_text(&spec, "'pre':{},'post':{},");
    store_send(world, "POST", "cyclejobs", pool->namespace, NULL,
               "{'apiVersion':'berth.dev/v1alpha1','kind':'CycleJob','metadata':{'name':'%s'},"
               "'spec':{%s'pool':'%s','mode':'%s','payload':'%s'}}",
               pool->name, spec.data, pool->name, plan->mode, script_format(script).text);
}

struct cycle_plan *cycles_create(struct users *users, const struct pool_plan *pool)
{
    static const char *const modes[] = {"Standalone", "Broadcast", "Sharding", "MapReduce"};
    struct cycle_plan *plan = world_new(users->world, struct cycle_plan);
    *plan = (struct cycle_plan){users, pool, modes[roll(users->world, 0, pool->key_count ? 1 : 3)]};
    create(plan);
    return plan;
}

static void suspend(const struct cycle_plan *plan, bool on)
{
    store_send(plan->users->world, "PATCH", "cyclejobs", plan->pool->namespace, plan->pool->name,
               "{'spec':{'suspend':%s}}", on ? "true" : "false");
}

static void resume(void *plan)
{
    suspend(plan, false);
}

void cycles_interfere(struct cycle_plan *plan)
{
    struct world *world = plan->users->world;
    duration length = roll_low(world, 1, 20 * SECOND);
    trouble_note(world, TROUBLE_CYCLE_DELETION, plan->pool->name, length);
    if (chance(world, 50)) {
        suspend(plan, true);
        later(world->host, length, resume, plan);
    } else {
        cycles_delete(plan);
        create(plan);
    }
}

bool cycles_have_run(const struct cycle_plan *plan, instant since)
{
    const struct api_object *job =
        api_server_get(plan->users->world->api, "cyclejobs", plan->pool->namespace, plan->pool->name);
    const cJSON *last = json_first(stored_at(job, "status", "history"));
    /* A slow cycle can be longer than its key's maxLifetime. */
    bool outlived_key = pool_spec(records_pool(plan->users->records, plan->pool->name), "keys", "maxLifetime") &&
                        text_equal(json_string(json_at(last, "reason"), ""), "KeyClosed") &&
                        json_time(json_at(last, "startedAt")) > since;
    return text_equal(plan->mode, "Broadcast") || outlived_key ||
           json_time(stored_at(job, "status", "lastSuccessTime")) > since;
}

void cycles_delete(struct cycle_plan *plan)
{
    store_send(plan->users->world, "DELETE", "cyclejobs", plan->pool->namespace, plan->pool->name, "{}");
}
