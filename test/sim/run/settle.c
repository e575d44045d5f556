#include "test/sim/run/settle.h"

#include "test/sim/core/trouble.h"
#include "test/sim/history/standing.h"
#include "test/sim/users/visitors.h"

#define LOOK_PAUSE (2 * SECOND)
/* A silent watch can take 10 minutes to be noticed, and a pause between failed starts 5 more. */
#define RECOVERY_LIMIT (20 * MINUTE)
#define QUIET_WINDOW MINUTE

struct settling {
    struct cast *cast;
    instant calm_since; /* wall */
    int waiting_visitors;
};

typedef bool goal(const struct settling *settling, struct error *obstacle);

static void await(const struct settling *settling, const char *rule, goal *reached)
{
    struct world *world = settling->cast->world;
    struct error obstacle;
    for (instant until = world->now + RECOVERY_LIMIT; !*world->violation && !reached(settling, &obstacle);) {
        if (world->now >= until)
            violate(world, rule, "long after the last fault, %s", obstacle.message);
        hosts_run(world, LOOK_PAUSE);
    }
}

static bool faults_are_over(const struct settling *settling, struct error *obstacle)
{
    const struct cast *cast = settling->cast;
    for (int i = 0; i < cast->pool_count; i++) {
        if (cast->pools[i]->away)
            return error_set(obstacle, "the Pool %s is still being deleted", cast->pools[i]->name);
    }
    return cast->world->now > troubles_end(cast->world) || error_set(obstacle, "a fault goes on");
}

static bool all_is_served(const struct settling *settling, struct error *obstacle)
{
    const struct cast *cast = settling->cast;
    const char *task = standing_unfinished_task(cast->users.records);
    if (task)
        return error_set(obstacle, "the Task %s has not finished", task);
    for (int i = 0; i < cast->cycle_count; i++) {
        if (!cycles_have_run(cast->cycles[i], settling->calm_since))
            return error_set(obstacle, "a CycleJob has had no good cycle");
    }
    return !settling->waiting_visitors || error_set(obstacle, "%d users are not served", settling->waiting_visitors);
}

static size_t gateway_count(const struct cast *cast)
{
    return (size_t)(cast->replica_count - CONTROLLER_COUNT);
}

static bool is_tidy(const struct settling *settling, struct error *obstacle)
{
    return standing_is_tidy(settling->cast->users.records, gateway_count(settling->cast), obstacle);
}

static bool is_quiet(const struct settling *settling, struct error *obstacle)
{
    const struct traffic *traffic = settling->cast->traffic;
    const struct world *world = settling->cast->world;
    if (troubled(world, KIND(SILENT_WATCH), NULL, world->now - QUIET_WINDOW))
        return error_set(obstacle, "a silent watch has not been given up");
    return traffic_quiet_for(traffic) >= QUIET_WINDOW ? is_tidy(settling, obstacle)
                                                      : error_set(obstacle, "%s", traffic_last_noise(traffic));
}

void settle(struct cast *cast)
{
    struct world *world = cast->world;
    struct settling *settling = world_new(world, struct settling);
    settling->cast = cast;
    await(settling, "G9", faults_are_over);
    if (*world->violation)
        return;

    trace(world, "CALM", "the faults are over, and each user asks until served");
    settling->calm_since = world_wall(world);
    for (int i = 0; i < cast->pool_count; i++)
        visitors_insist(&cast->users, cast->pools[i], &settling->waiting_visitors);
    if (cast->sandbox_users)
        sandboxes_insist(cast->sandbox_users, &settling->waiting_visitors);
    await(settling, "G9", all_is_served);

    trace(world, "CALM", "all is served, and the CycleJobs are deleted");
    for (int i = 0; i < cast->cycle_count; i++)
        cycles_delete(cast->cycles[i]);
    await(settling, "G6", is_tidy);
    await(settling, "G7", is_quiet);
    if (*world->violation)
        return;
    traffic_check_heartbeats(cast->traffic, gateway_count(cast));
    for (int i = 0; i < cast->replica_count; i++)
        replica_check_rest(cast->replicas[i]);
}
