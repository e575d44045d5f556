#include "test/sim/run/run.h"

#include "base/text.h"
#include "test/sim/history/standing.h"
#include "test/sim/run/faults.h"
#include "test/sim/run/settle.h"
#include "test/sim/users/flood.h"
#include "test/sim/users/tasks.h"
#include "test/sim/users/visitors.h"

#define STORM (5 * MINUTE)
#define FLOOD_EVERY 50
#define SANDBOXES_EVERY 6

struct object_printer {
    struct api_observer observer;
    FILE *out;
};

static void print_object(struct api_observer *observer, const struct api_change *change)
{
    if (!change->author && change->after && change->kind->schema)
        fprintf(container_of(observer, struct object_printer, observer)->out, "%.*s\n", (int)change->after->text.length,
                change->after->text.data);
}

static struct gateway_choice choose_gateway(void *context)
{
    const struct cast *cast = context;
    int count = cast->replica_count - CONTROLLER_COUNT;
    int64_t first = roll(cast->world, 0, count - 1);
    struct gateway_choice choice = {0};
    for (int i = 0; i < count && !choice.address; i++) {
        const struct replica *replica = cast->replicas[CONTROLLER_COUNT + (first + i) % count];
        choice = (struct gateway_choice){replica_name(replica), replica_endpoint(replica)};
    }
    return choice;
}

static void install_berth(struct cast *cast, struct link_options options, struct lan *lan)
{
    struct world *world = cast->world;
    bool skewed = chance(world, 40);
    if (skewed)
        trouble_note(world, TROUBLE_SKEW, NULL, 0);
    cast->replica_count = CONTROLLER_COUNT + (int)roll(world, 2, MOST_GATEWAYS);
    /* No gateway batches, or all do, or they differ as during a rollout. */
    static const int batching_odds[] = {0, 100, 100, 50};
    int odds = pick(world, batching_odds);
    for (int i = 0; i < cast->replica_count; i++) {
        bool is_controller = i < CONTROLLER_COUNT;
        options.batch_activity = chance(world, odds);
        cast->replicas[i] = replica_start(options, lan, is_controller, is_controller ? i : i - CONTROLLER_COUNT,
                                          skewed ? roll(world, -SKEW_LIMIT, SKEW_LIMIT) : 0);
    }
}

static void add_pools(struct cast *cast, bool has_template)
{
    static const int counts[] = {1, 1, 1, 1, 1, 2, 2, MOST_POOLS};
    /* A template costs as much as the others together. */
    cast->pool_count = has_template ? 1 : pick(cast->world, counts);
    for (int i = 0; i < cast->pool_count; i++) {
        struct pool_plan *pool = cast->pools[i] = pools_invent(cast->world, i);
        visitors_start(&cast->users, pool);
        if (pool->has_tasks)
            tasks_start_submitting(&cast->users, pool);
        if (pool->has_tasks && chance(cast->world, 40))
            cast->cycles[cast->cycle_count++] = cycles_create(&cast->users, pool);
    }
}

static void add_template(struct cast *cast)
{
    struct pool_plan *pool = cast->pools[cast->pool_count++] = pools_template(cast->world);
    cast->sandbox_users = sandboxes_start(&cast->users, pool);
}

static void assemble(struct cast *cast, uint64_t seed)
{
    static const duration write_latencies[] = {4, 4, 20, 50};
    struct world *world = cast->world;
    bool floods = seed % FLOOD_EVERY == 0;
    bool has_template = seed % SANDBOXES_EVERY == 0;
    struct history *history = history_new(world);
    struct lan *lan = lan_new(world);
    cast->cluster = cluster_new(world, history, lan);
    cast->traffic = traffic_new(history_records(history));
    cast->users = (struct users){
        .world = world,
        .records = history_records(history),
        .interface = interface_new(lan, world->host, "10.2.0.1", (struct interface_hooks){0}),
        .choose_gateway = choose_gateway,
        .context = cast,
        .until = world->now + STORM,
    };
    duration write_latency = floods ? FLOOD_WRITE_LATENCY : pick(world, write_latencies);
    install_berth(cast, (struct link_options){world, history, cast->traffic, cast->cluster, write_latency}, lan);
    standing_patrol(cast->users.records);
    if (floods) {
        flood_start(&cast->users);
    } else {
        add_pools(cast, has_template);
        if (has_template)
            add_template(cast);
        faults_start(cast);
    }
}

struct run_result run_seed(uint64_t seed, const struct run_options *options)
{
    struct world world;
    world_init(&world, seed, options->trace);
    world.catalog = options->catalog;
    world.host = host_new(&world, "user", 0);
    world.troubles = troubles_new(&world);
    world.api =
        api_server_new(host_process(world.host), world.catalog, (struct api_server_options){chance(&world, 30)});
    struct object_printer printer = {{.changed = print_object}, options->objects};
    if (printer.out)
        api_server_observe(world.api, &printer.observer);

    struct cast cast = {&world};
    assemble(&cast, seed);
    hosts_run(&world, STORM);
    settle(&cast);
    for (int i = 0; i < cast.replica_count; i++)
        replica_end(cast.replicas[i]);

    struct run_result result = {.dice = world.dice};
    world.tallies[TALLY_SECONDS] = (uint64_t)((world.now - WORLD_BEGINS) / SECOND);
    memcpy(result.violation, world.violation, sizeof result.violation);
    memcpy(result.tallies, world.tallies, sizeof result.tallies);
    troubles_count(&world, result.troubles);
    api_server_free(world.api);
    host_end(world.host);
    world_end(&world);
    return result;
}
