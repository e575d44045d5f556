#include "test/sim/users/pool_plan.h"

#include "base/text.h"

#define GATEWAY "'gateway':{'auth':{'mode':'None'},'key':{'from':'%s'},'holdTimeout':'%ds','maxConcurrency':%d},"
#define HTTP_HANDLER "'http':{'path':'/call','port':8081}"
#define EXEC_HANDLER "'exec':{'command':['call']}"
#define TASK_HANDLERS \
    "'handlers':[{'name':'http'," HTTP_HANDLER "},{'name':'exec'," EXEC_HANDLER "}," \
    "{'name':'async','http':{'path':'/async','port':8081}}]"

/* Appends the member so often, with a number of seconds between the two bounds. */
static void maybe_seconds(struct world *world, struct buffer *out, int percent, const char *name, int low, int high)
{
    if (chance(world, percent))
        buffer_printf(out, "'%s':'%ds',", name, (int)roll(world, low, high));
}

/* All that follows the app's image. */
static const char *invent_pod(struct world *world, bool has_volume)
{
    static const char *const probes[] = {
        "", ",'readinessProbe':{'tcpSocket':{'port':8080},'periodSeconds':1}",
        ",'readinessProbe':{'httpGet':{'port':8080,'path':'/healthz'},'periodSeconds':1}"};
    struct buffer out = {0};
    buffer_append_text(&out, has_volume ? ",'volumeMounts':[{'name':'data','mountPath':'/data'}]" : "");
    buffer_printf(&out, "%s}", pick(world, probes));
    buffer_append_text(&out, chance(world, 25) ? ",{'name':'logs','image':'logs'}]," : "],");
    if (chance(world, 40))
        buffer_append_text(&out, "'initContainers':[{'name':'mesh','image':'mesh','restartPolicy':'Always'}],");
    if (chance(world, 25))
        buffer_append_text(&out, "'restartPolicy':'Never',");
    buffer_printf(&out, "'terminationGracePeriodSeconds':%d", (int)roll(world, 2, 30));
    return world_take(world, &out);
}

static const char *invent_scaling(struct world *world, bool has_keys)
{
    struct buffer out = {0};
    int warm = (int)roll(world, 0, 2);
    buffer_printf(&out, "'warm':{'min':%d,'max':%d},", warm, warm + (int)roll_low(world, 0, 3));
    buffer_printf(&out, "'minInstances':%d,", chance(world, 25));
    if (!has_keys)
        buffer_printf(&out, "'maxInstanceLoad':%d,", (int)roll(world, 1, 4));
    maybe_seconds(world, &out, 100, "scaleDownDelay", 1, 20);
    maybe_seconds(world, &out, 100, "scaleToZeroAfter", 5, 40);
    maybe_seconds(world, &out, 100, "drainTimeout", 20, 60);
    return world_take(world, &out);
}

static void invent_volume(struct world *world, struct buffer *out)
{
    buffer_append_text(out, "'volume':{");
    maybe_seconds(world, out, 50, "retainFor", 2, 30);
    buffer_append_text(out, "'name':'data','claim':{'accessModes':['ReadWriteOnce']}},");
}

static const char *invent_keys(struct world *world, bool has_volume)
{
    static const struct {
        const char *name;
        int percent;
    } handlers[] = {{"construct", 70}, {"close", 65}, {"idleCheck", 20}};
    struct buffer out = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(handlers); i++) {
        if (!chance(world, handlers[i].percent))
            continue;
        buffer_printf(&out, "'%s':{", handlers[i].name);
        maybe_seconds(world, &out, 100, "timeout", 3, 10);
        buffer_printf(&out, "%s},", chance(world, 60) ? HTTP_HANDLER : EXEC_HANDLER);
    }
    maybe_seconds(world, &out, 15, "maxLifetime", 30, 90);
    maybe_seconds(world, &out, has_volume ? 0 : 25, "failoverAfter", 5, 30);
    if (has_volume)
        invent_volume(world, &out);
    return world_take(world, &out);
}

static const char *invent_rest(const struct pool_plan *pool, bool reuse)
{
    struct world *world = pool->world;
    struct buffer out = {0};
    buffer_printf(&out, "'reuse':%s,", reuse ? "true" : "false");
    int concurrency = chance(world, 10) ? 20 : 0;
    if (pool->has_gateway)
        buffer_printf(&out, GATEWAY, pool->keys_per_instance ? "Path" : "None", (int)roll(world, 20, 60), concurrency);
    if (pool->has_tasks)
        buffer_printf(&out, "'tasks':{" TASK_HANDLERS ",'queues':[{'name':'%s'}],'perInstance':%d},",
                      pool->keys_per_instance ? "none" : "shared",
                      reuse || pool->keys_per_instance ? (int)roll(world, 1, 3) : 1);
    buffer_append_text(&out, "'rollout':{");
    maybe_seconds(world, &out, 40, "busyDeadline", 10, 60);
    buffer_printf(&out, "'delay':'%ds'},", (int)roll_low(world, 0, 5));
    if (chance(world, 50)) {
        buffer_append_text(&out, "'disruption':{");
        maybe_seconds(world, &out, 100, "deadline", 10, 60);
        buffer_printf(&out, "'protectBusy':%s},", chance(world, 60) ? "true" : "false");
    }
    return world_take(world, &out);
}

struct pool_plan *pool_plan_invent(struct world *world, int number)
{
    struct pool_plan *pool = world_new(world, struct pool_plan);
    *pool = (struct pool_plan){world, world_format(world, "pool%d", number), number % 2 ? "team-b" : "team-a"};
    bool has_keys = !number || chance(world, 40);
    bool reuse = chance(world, 55);
    pool->keys_per_instance = !has_keys ? 0 : reuse ? (int)roll(world, 1, 4) : 1;
    pool->has_gateway = !number || chance(world, 70);
    pool->has_tasks = !pool->has_gateway || chance(world, 55);
    pool->max_instances = (int)roll(world, 2, 6);
    /* Now and then there are more keys than places. */
    int places = pool->max_instances * pool->keys_per_instance;
    pool->key_count = has_keys ? (int)roll(world, MIN(places, 3), MIN(places + 2, 7)) : 0;
    pool->idle_timeout = (chance(world, 12) ? roll(world, 60, 100) : roll(world, SHORTEST_IDLE / SECOND, 30)) * SECOND;
    pool->has_volumes = has_keys && !reuse && chance(world, 55);
    pool->pod = invent_pod(world, pool->has_volumes);
    pool->scaling = invent_scaling(world, has_keys);
    pool->keys = invent_keys(world, pool->has_volumes);
    pool->rest = invent_rest(pool, reuse);
    return pool;
}

struct pool_plan *pool_plan_template(struct world *world)
{
    struct pool_plan *pool = world_new(world, struct pool_plan);
    *pool = (struct pool_plan){
        world, "boxes", "team-a", 1, TEMPLATE_USERS, .is_template = true, .idle_timeout = SHORTEST_IDLE};
    pool->max_instances = (int)roll(world, TEMPLATE_USERS - 1, 2 * TEMPLATE_USERS);
    pool->has_volumes = chance(world, 65);
    pool->pod = invent_pod(world, pool->has_volumes);
    pool->scaling = invent_scaling(world, true);
    struct buffer keys = {0};
    if (pool->has_volumes)
        invent_volume(world, &keys);
    pool->keys = pool->has_volumes ? world_take(world, &keys) : "";
    pool->rest = world_format(world,
                              "%s'gateway':{'auth':{'mode':'None'},'key':{'from':'Path'},'holdTimeout':'40s'},"
                              "'sandbox':{'maxTimeout':'%ds','apiKeys':[{'name':'all','sha256':'%s'}]},",
                              invent_rest(pool, false), TEMPLATE_MAX_TIMEOUT, sha256_hex(SLICE(TEMPLATE_API_KEY)).text);
    return pool;
}

struct pool_plan *pool_plan_plain(struct world *world, const char *name, int keys_per_instance)
{
    struct pool_plan *pool = world_new(world, struct pool_plan);
    *pool = (struct pool_plan){
        .world = world,
        .name = name,
        .namespace = "team-a",
        .keys_per_instance = keys_per_instance,
        .has_gateway = true,
        .max_instances = 8,
        .idle_timeout = SHORTEST_IDLE,
        .pod = "}],'terminationGracePeriodSeconds':2",
        .scaling = "'warm':{'min':4},'scaleDownDelay':'5s',",
        .keys = "",
        .rest = world_format(world, GATEWAY "'reuse':true,", "Path", 60, 0),
    };
    return pool;
}
