#include "test/sim/core/host.h"

/* More turns than this without time moving are a busy loop. */
#define SPIN_LIMIT 100000

struct host {
    struct platform platform;
    struct list_node node;
    struct world *world;
    struct process *process;
    const char *name;
    duration skew;
    uint64_t dice;
    instant frozen_until;
    bool halted;
    struct list appointments;
};

struct appointment {
    struct timer timer;
    struct list_node node;
    void (*call)(void *context);
    void *context;
};

static struct host *host_of(struct platform *platform)
{
    return container_of(platform, struct host, platform);
}

static instant read_now(struct platform *platform)
{
    return host_of(platform)->world->now;
}

static int64_t read_nanoseconds(struct platform *platform)
{
    return read_now(platform) * 1000000;
}

static instant read_wall(struct platform *platform)
{
    return world_wall(host_of(platform)->world) + host_of(platform)->skew;
}

static uint64_t read_random(struct platform *platform)
{
    return dice_next(&host_of(platform)->dice);
}

/* Without its time, which the trace has already, and its line break. */
static void write_log(struct platform *platform, struct slice line)
{
    struct host *host = host_of(platform);
    slice_take(&line, ' ');
    if (!host->halted)
        trace(host->world, host->name, "%.*s", (int)line.length - 1, line.data);
}

struct host *host_new(struct world *world, const char *name, duration skew)
{
    struct host *host = world_new(world, struct host);
    *host = (struct host){
        .platform = {read_nanoseconds, read_now, read_wall, read_random, write_log},
        .world = world,
        .name = name,
        .skew = skew,
        .dice = dice_next(&world->dice),
    };
    host->process = process_new(&host->platform);
    host->process->log_level = world->trace ? LOG_LEVEL_DEBUG : LOG_LEVEL_ERROR;
    list_append(&world->hosts, &host->node);
    return host;
}

size_t host_end(struct host *host)
{
    host_halt(host);
    list_for_each(appointment, &host->appointments, struct appointment, node) {
        timer_stop(&appointment->timer);
        free(appointment);
    }
    list_remove(&host->node);
    size_t left = timers_count(host->process);
    process_free(host->process);
    host->process = NULL;
    return left;
}

struct process *host_process(const struct host *host)
{
    return host->process;
}

const char *host_name(const struct host *host)
{
    return host->name;
}

void host_freeze(struct host *host, duration length)
{
    host->frozen_until = MAX(host->frozen_until, host->world->now + length);
}

void host_halt(struct host *host)
{
    host->halted = true;
}

bool host_halted(const struct host *host)
{
    return host->halted;
}

static void keep_appointment(struct timer *timer)
{
    AUTO_FREE struct appointment *appointment = container_of(timer, struct appointment, timer);
    list_remove(&appointment->node);
    appointment->call(appointment->context);
}

void later(struct host *host, duration delay, void (*call)(void *context), void *context)
{
    if (host->halted)
        return;
    struct appointment *appointment = memory_new(struct appointment);
    *appointment = (struct appointment){.call = call, .context = context};
    list_append(&host->appointments, &appointment->node);
    timer_init(&appointment->timer, host->process, keep_appointment);
    timer_start(&appointment->timer, delay);
}

/* The host with the earliest timer, or NULL if none is due by `*due`. */
static struct host *next_host(const struct world *world, instant *due)
{
    struct host *next = NULL;
    list_for_each(host, &world->hosts, struct host, node) {
        instant own = host->halted ? NEVER : timers_next_due(host->process);
        own = MAX(own, MAX(host->frozen_until, world->now));
        if (own < *due || (own == *due && !next)) {
            next = host;
            *due = own;
        }
    }
    return next;
}

void hosts_run(struct world *world, duration length)
{
    instant until = world->now + length;
    for (int turns = 0; !*world->violation; turns++) {
        instant due = until;
        struct host *host = next_host(world, &due);
        if (due > world->now)
            turns = 0;
        world->now = due;
        if (!host)
            return;
        if (turns > SPIN_LIMIT)
            violate(world, "G8", "%s spins without waiting for anything", host->name);
        /* Hosts that are due together take turns. */
        list_append(&world->hosts, &host->node);
        timers_fire_due(host->process);
    }
}
