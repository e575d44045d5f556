/*
 * What all parts of one run share: true time, the dice, the trace, the counts and the verdict.
 *
 * The parts of the simulated world live until the run ends, so a callback that comes late finds its object and only has
 * to look at its state. Berth's own memory is not kept like this, and the sanitizers check it as usual.
 */
#pragma once

#include "base/buffer.h"
#include "base/list.h"
#include "base/time.h"
#include "test/sim/core/tally.h"

#include <stdio.h>

#define WORLD_BEGINS (1000 * SECOND)
/* No clock is further than this from true time. */
#define SKEW_LIMIT SECOND

struct world {
    instant now; /* host.h moves it */
    uint64_t dice;
    FILE *trace; /* or NULL */
    uint64_t tallies[TALLY_COUNT];
    char violation[400]; /* the first, or empty */
    struct list hosts, cleanups;

    /* Set by whoever assembles the run. */
    struct host *host; /* runs everything but Berth */
    const struct api_catalog *catalog;
    struct api_server *api;
    struct troubles *troubles;
};

void world_init(struct world *world, uint64_t seed, FILE *trace);
/* Runs the cleanups, the latest first. */
void world_end(struct world *world);
void world_defer(struct world *world, void (*clean)(void *context), void *context);
/* Frees the memory when the world ends, and returns it. */
void *world_keep(struct world *world, void *memory);
#define world_new(world, type) ((type *)world_keep(world, memory_new(type)))
/* Their results are kept. A copy of NULL is NULL, and a buffer that is taken is left empty. */
const char *world_take(struct world *world, struct buffer *text);
const char *world_copy(struct world *world, const char *text);
PRINTF_LIKE(2) const char *world_format(struct world *world, const char *format, ...);

/* What a right clock shows. */
instant world_wall(const struct world *world);

uint64_t dice_next(uint64_t *dice);
/* Both ends are included. */
int64_t roll(struct world *world, int64_t low, int64_t high);
/* Like roll, but small values are far more likely, as with latencies. */
int64_t roll_low(struct world *world, int64_t low, int64_t high);
bool chance(struct world *world, int percent);
#define pick(world, array) ((array)[roll(world, 0, (int64_t)ARRAY_LENGTH(array) - 1)])

PRINTF_LIKE(3) void world_trace(const struct world *world, const char *who, const char *format, ...);
/* The arguments are evaluated only for a trace, so they must have no effects. */
#define trace(world, ...) ((world)->trace ? world_trace(world, __VA_ARGS__) : (void)0)
#define tally(world, name) ((world)->tallies[TALLY_##name]++)
/* Ends the run as failed. `rule` is a guarantee, such as "G1". */
PRINTF_LIKE(3) void violate(struct world *world, const char *rule, const char *format, ...);
