#include "test/sim/users/volumes.h"

#include "base/text.h"
#include "test/sim/core/trouble.h"
#include "test/sim/users/visit.h"

struct import {
    const struct pool_plan *pool;
    const char *name;
};

static const char *pick_key(const struct pool_plan *pool)
{
    return pools_key(pool, (int)roll(pool->world, 0, pool->key_count - 1));
}

static const struct api_object *claim_of(const struct pool_plan *pool, const char *key)
{
    AUTO_SNAPSHOT struct snapshot claims = store_list(pool->world, CLAIMS);
    snapshot_for_each(claim, claims) {
        if (text_equal(stored_pool_label(claim), pool->name) &&
            text_equal(stored_text(claim, "metadata", "annotations", "berth.dev/key"), key))
            return claim;
    }
    return NULL;
}

void volumes_erase(const struct pool_plan *pool)
{
    const struct api_object *claim = pool->has_volumes ? claim_of(pool, pick_key(pool)) : NULL;
    if (!claim)
        return;
    trouble_note(pool->world, TROUBLE_VOLUME_DELETION, pool->name, MINUTE);
    store_delete(pool->world, claim, "");
}

static void delete_import(void *context)
{
    const struct import *import = context;
    struct world *world = import->pool->world;
    const struct api_object *claim = api_server_get(world->api, CLAIMS, import->pool->namespace, import->name);
    if (!claim)
        return;
    trouble_note(world, TROUBLE_VOLUME_DELETION, import->pool->name, MINUTE);
    store_delete(world, claim, "");
}

void volumes_import(struct users *users, const struct pool_plan *pool, duration length)
{
    struct world *world = pool->world;
    if (!pool->has_volumes || pool->is_template)
        return;
    struct import *import = world_new(world, struct import);
    *import = (struct import){pool, world_format(world, "import-%d", ++users->last_id)};
    /* A new key that comes at once, while the watch is late, adopts a spare's volume in vain. */
    bool races = pool->has_gateway && chance(world, 50);
    const char *key = races ? import->name : pick_key(pool);
    trouble_note(world, TROUBLE_VOLUME_IMPORT, pool->name, length);
    if (races) {
        trouble_begin(world, TROUBLE_LATE_WATCH, NULL, CLAIMS, roll(world, SECOND, 5 * SECOND));
        visit(users, (struct visit_plan){pool, key, VISIT_GET, 1});
    }
    store_send(world, "POST", CLAIMS, pool->namespace, NULL,
               "{'metadata':{'name':'%s','labels':{'berth.dev/pool':'%s','berth.dev/key-hash':'%.32s'}}}", import->name,
               pool->name, sha256_hex(slice_of(key)).text);
    later(world->host, length, delete_import, import);
}
