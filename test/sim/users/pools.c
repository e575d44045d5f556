#include "test/sim/users/pools.h"

#include "base/text.h"
#include "test/sim/core/trouble.h"

static void apply(const struct pool_plan *pool, const char *method)
{
    const char *keys = pool->keys_per_instance
                           ? world_format(pool->world, "'keys':{%s'perInstance':%d,'idleTimeout':'%s'},", pool->keys,
                                          pool->keys_per_instance, duration_format(pool->idle_timeout).text)
                           : "";
    store_send(pool->world, method, "pools", pool->namespace, text_equal(method, "POST") ? NULL : pool->name,
               "{'apiVersion':'berth.dev/v1alpha1','kind':'Pool','metadata':{'name':'%s'},'spec':{%s%s"
               "'template':{'spec':{'containers':[{'name':'app','image':'%s:%d'%s}},"
               "'scaling':{%s'maxInstances':%d},'port':8080}}",
               pool->name, keys, pool->rest, pool->bad ? "bad" : "app", pool->version, pool->pod, pool->scaling,
               pool->max_instances);
}

struct pool_plan *pools_invent(struct world *world, int number)
{
    struct pool_plan *pool = pool_plan_invent(world, number);
    apply(pool, "POST");
    if (pool->keys_per_instance && chance(world, 50))
        store_send(world, "POST", "keyedresources", pool->namespace, NULL,
                   "{'apiVersion':'berth.dev/v1alpha1','kind':'KeyedResource','metadata':{'name':'%s'},"
                   "'spec':{'pool':'%s','key':'%s'}}",
                   pools_resource_name(pool, pools_key(pool, 0)), pool->name, pools_key(pool, 0));
    return pool;
}

struct pool_plan *pools_template(struct world *world)
{
    struct pool_plan *pool = pool_plan_template(world);
    apply(pool, "POST");
    return pool;
}

struct pool_plan *pools_plain(struct world *world, const char *name, int keys_per_instance)
{
    struct pool_plan *pool = pool_plan_plain(world, name, keys_per_instance);
    apply(pool, "POST");
    return pool;
}

const char *pools_key(const struct pool_plan *pool, int number)
{
    if (number < TEMPLATE_USERS && pool->sandbox_ids[number])
        return pool->sandbox_ids[number];
    return world_format(pool->world, number % 5 == 3 ? "Zoë/%d x" : "k%d", number);
}

const char *pools_resource_name(const struct pool_plan *pool, const char *key)
{
    return text_is_dns_label(slice_of(key))
               ? world_format(pool->world, "%s.%s", pool->name, key)
               : world_format(pool->world, "%s.h.%.32s", pool->name, sha256_hex(slice_of(key)).text);
}

static void change_template(struct pool_plan *pool, bool bad)
{
    pool->version++;
    pool->bad = bad;
    if (!pool->away)
        apply(pool, "PATCH");
}

void pools_roll_out(struct pool_plan *pool)
{
    if (pool->away || pool->bad)
        return;
    trouble_note(pool->world, TROUBLE_ROLLOUT, pool->name, MINUTE);
    change_template(pool, false);
}

static void mend(void *pool)
{
    change_template(pool, false);
}

void pools_spoil(struct pool_plan *pool, duration length)
{
    if (pool->away || pool->bad)
        return;
    trouble_note(pool->world, TROUBLE_BAD_TEMPLATE, pool->name, length + MINUTE);
    change_template(pool, true);
    later(pool->world->host, length, mend, pool);
}

void pools_edit(struct pool_plan *pool)
{
    if (pool->away)
        return;
    trouble_note(pool->world, TROUBLE_POOL_EDIT, pool->name, 0);
    if (chance(pool->world, 30))
        pool->max_instances = (int)roll(pool->world, 2, 8);
    else
        pool->idle_timeout = pool->idle_timeout > 30 * SECOND ? SHORTEST_IDLE : roll(pool->world, 20, 100) * SECOND;
    apply(pool, "PATCH");
}

static void create_again(void *context)
{
    struct pool_plan *pool = context;
    if (api_server_get(pool->world->api, "pools", pool->namespace, pool->name)) {
        later(pool->world->host, SECOND, create_again, pool);
        return;
    }
    pool->away = false;
    apply(pool, "POST");
}

void pools_recreate(struct pool_plan *pool)
{
    struct world *world = pool->world;
    if (pool->away)
        return;
    pool->away = true;
    trouble_note(world, TROUBLE_POOL_DELETION, pool->name, MINUTE);
    store_delete(world, api_server_get(world->api, "pools", pool->namespace, pool->name),
                 chance(world, 25) ? "'propagationPolicy':'Foreground'," : "");
    later(world->host, roll_low(world, 0, 10 * SECOND), create_again, pool);
}

void pools_delete_key(struct pool_plan *pool)
{
    struct world *world = pool->world;
    const char *name = pools_resource_name(pool, pools_key(pool, (int)roll(world, 0, pool->key_count)));
    const struct api_object *resource = api_server_get(world->api, "keyedresources", pool->namespace, name);
    /* One that is between two states is the better victim. */
    AUTO_SNAPSHOT struct snapshot all = store_list(world, "keyedresources");
    snapshot_for_each(other, all) {
        if (text_equal(stored_text(other, "spec", "pool"), pool->name) && stored_phase_is(other, "Constructing"))
            resource = other;
    }
    if (!resource)
        return;
    trouble_note(world, TROUBLE_KEY_DELETION, pool->name, 0);
    store_delete(world, resource, "");
}
