#include "test/sim/users/flood.h"

#include "test/sim/core/trouble.h"
#include "test/sim/users/visit.h"

#define FLOOD_AT (20 * SECOND)
#define CANARY_PAUSE 200
#define CANARY_COUNT 60
/* A new key takes three writes and their watch events, and each write's latency varies by half. */
#define QUIET_TIME (5 * FLOOD_WRITE_LATENCY)
#define CANARY_LIMIT (3 * QUIET_TIME)

struct flood {
    struct users *users;
    struct pool_plan *crowded, *quiet;
    int canaries;
    instant canary_sent_at;
};

static void send_canary(void *context);

static void on_canary_back(void *context, bool served)
{
    struct flood *flood = context;
    struct world *world = flood->users->world;
    duration took = world->now - flood->canary_sent_at;
    tally(world, CANARIES);
    if (!served || took > CANARY_LIMIT)
        violate(world, "G10", "a new key beside a flood took %s", duration_format(took).text);
    if (flood->canaries < CANARY_COUNT)
        later(world->host, roll(world, 0, CANARY_PAUSE), send_canary, flood);
}

static void send_canary(void *context)
{
    struct flood *flood = context;
    flood->canary_sent_at = flood->users->world->now;
    visit(flood->users, (struct visit_plan){flood->quiet, pools_key(flood->quiet, flood->canaries++), VISIT_GET, 1,
                                            .done = on_canary_back, .context = flood});
}

static void break_dam(void *context)
{
    struct flood *flood = context;
    struct world *world = flood->users->world;
    trouble_note(world, TROUBLE_FLOOD, flood->crowded->name, MINUTE);
    for (int key = (int)roll(world, 700, 1000); key; key--)
        visit(flood->users, (struct visit_plan){flood->crowded, pools_key(flood->crowded, key), VISIT_GET, 1});
    later(world->host, roll(world, 0, 200), send_canary, flood);
}

void flood_start(struct users *users)
{
    struct flood *flood = world_new(users->world, struct flood);
    flood->users = users;
    flood->crowded = pools_plain(users->world, "crowded", 130);
    flood->quiet = pools_plain(users->world, "quiet", 100);
    later(users->world->host, FLOOD_AT, break_dam, flood);
}
