#include "test/unit/support/virtual_process.h"

#define STARTS_AT (1000 * SECOND)
/* 2030-01-01, less STARTS_AT. */
#define WALL_OFFSET (1893456000 * SECOND - STARTS_AT)

struct virtual_platform {
    struct platform platform;
    instant now;
    uint64_t random_state;
};

static struct virtual_platform *virtual_of(struct platform *platform)
{
    return container_of(platform, struct virtual_platform, platform);
}

static instant read_now(struct platform *platform)
{
    return virtual_of(platform)->now;
}

static int64_t read_nanoseconds(struct platform *platform)
{
    return read_now(platform) * 1000000;
}

static instant read_wall(struct platform *platform)
{
    return read_now(platform) + WALL_OFFSET;
}

/* SplitMix64. */
static uint64_t read_random(struct platform *platform)
{
    uint64_t value = virtual_of(platform)->random_state += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

static void drop_log(UNUSED struct platform *platform, UNUSED struct slice line)
{
}

struct process *virtual_process_new(uint64_t seed)
{
    struct virtual_platform *virtual = memory_new(struct virtual_platform);
    *virtual = (struct virtual_platform){
        {read_nanoseconds, read_now, read_wall, read_random, drop_log}, STARTS_AT, seed};
    return process_new(&virtual->platform);
}

void virtual_process_free(struct process *process)
{
    struct virtual_platform *virtual = virtual_of(process->platform);
    process_free(process);
    free(virtual);
}

void virtual_process_advance(struct process *process, duration length)
{
    struct virtual_platform *virtual = virtual_of(process->platform);
    instant until = virtual->now + length;
    for (instant due; (due = timers_next_due(process)) <= until;) {
        virtual->now = MAX(virtual->now, due);
        timers_fire_due(process);
    }
    virtual->now = until;
}
