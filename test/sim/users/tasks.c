#include "test/sim/users/tasks.h"

#include "base/text.h"
#include "test/sim/core/trouble.h"

/* Above what a controller keeps in its cache. */
#define LARGE_PAYLOAD 5000

struct submitter {
    struct users *users;
    const struct pool_plan *pool;
};

/* `target` is the members that say where it runs. */
static void submit(struct users *users, const char *namespace, const char *name, const char *target)
{
    static const char *const handlers[] = {"http", "exec", "async"};
    struct world *world = users->world;
    struct script script = {++users->last_id, (int)roll_low(world, 1, 20 * SECOND)};
    script.failures = chance(world, 15) ? (int)roll(world, 1, 2) : 0;
    AUTO_BUFFER struct buffer spec = {0};
    buffer_printf(&spec, "'payload':'%s%*s',", script_format(script).text, chance(world, 5) ? LARGE_PAYLOAD : 0, "");
    buffer_printf(&spec, "'handler':'%s',", pick(world, handlers));
    buffer_printf(&spec, "'retries':%d,", (int)roll(world, 0, 2));
    buffer_printf(&spec, "'priority':%d,", (int)roll(world, 0, 1));
    buffer_printf(&spec, "'ttlAfterFinished':'%ds',", (int)roll(world, 1, 40));
    store_send(
        world, "POST", "tasks", namespace, NULL,
        "{'apiVersion':'berth.dev/v1alpha1','kind':'Task','metadata':{'name':'%s'},'spec':{%s%s'timeout':'30s'}}", name,
        target, spec.data);
}

static void submit_some(void *context)
{
    struct submitter *submitter = context;
    struct users *users = submitter->users;
    struct world *world = users->world;
    const struct pool_plan *pool = submitter->pool;
    if (world->now >= users->until)
        return;
    for (int64_t count = roll_low(world, 1, 7); count; count--) {
        const char *key = pool->key_count ? pools_key(pool, (int)roll(world, 0, pool->key_count - 1)) : NULL;
        const char *target = key                 ? world_format(world, "'pool':'%s','key':'%s',", pool->name, key)
                             : chance(world, 25) ? "'queue':'shared',"
                                                 : world_format(world, "'pool':'%s',", pool->name);
        submit(users, pool->namespace, world_format(world, "task-%d", users->last_id + 1), target);
    }
    later(world->host, roll(world, 100, 45 * SECOND), submit_some, submitter);
}

void tasks_start_submitting(struct users *users, const struct pool_plan *pool)
{
    struct submitter *submitter = world_new(users->world, struct submitter);
    *submitter = (struct submitter){users, pool};
    later(users->world->host, roll(users->world, 0, 10 * SECOND), submit_some, submitter);
}

void tasks_interfere(struct users *users)
{
    struct world *world = users->world;
    AUTO_SNAPSHOT struct snapshot tasks = store_list(world, "tasks");
    const struct api_object *picked = NULL;
    int64_t seen = 0;
    snapshot_for_each(task, tasks) {
        if (!stored_at(task, "status", "finishedAt") && roll(world, 0, seen++) == 0)
            picked = task;
    }
    if (!picked)
        return;
    trouble_note(world, TROUBLE_TASK_DELETION, NULL, 0);
    if (chance(world, 40)) {
        store_send(world, "PATCH", "tasks", picked->namespace, picked->name, "{'spec':{'cancel':true}}");
        return;
    }
    store_delete(world, picked, "");
    AUTO_BUFFER struct buffer target = {0};
    json_for_each(member, stored_at(picked, "spec")) {
        if (text_list_has("pool,key,queue", member->string))
            buffer_printf(&target, "'%s':'%s',", member->string, member->valuestring);
    }
    if (chance(world, 60))
        submit(users, picked->namespace, picked->name, target.data);
}
