#include "test/sim/core/world.h"

#include "base/text.h"

/* The runs begin at 2030-01-01. */
#define WALL_BEGINS (1893456000 * SECOND)

struct cleanup {
    struct list_node node;
    void (*clean)(void *context);
    void *context;
};

void world_init(struct world *world, uint64_t seed, FILE *trace)
{
    *world = (struct world){.now = WORLD_BEGINS, .dice = dice_next(&seed), .trace = trace};
}

void world_end(struct world *world)
{
    list_for_each(cleanup, &world->cleanups, struct cleanup, node) {
        cleanup->clean(cleanup->context);
        free(cleanup);
    }
    world->cleanups = (struct list){0};
}

void world_defer(struct world *world, void (*clean)(void *context), void *context)
{
    struct cleanup *cleanup = memory_new(struct cleanup);
    *cleanup = (struct cleanup){.clean = clean, .context = context};
    list_prepend(&world->cleanups, &cleanup->node);
}

/* Memory goes last, so that every other cleanup can still read it. */
void *world_keep(struct world *world, void *memory)
{
    world_defer(world, free, memory);
    list_append(&world->cleanups, world->cleanups.first);
    return memory;
}

const char *world_take(struct world *world, struct buffer *text)
{
    return world_keep(world, buffer_take(text));
}

const char *world_copy(struct world *world, const char *text)
{
    return world_keep(world, text_copy(text));
}

const char *world_format(struct world *world, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return world_take(world, &text);
}

instant world_wall(const struct world *world)
{
    return world->now - WORLD_BEGINS + WALL_BEGINS;
}

/* SplitMix64. */
uint64_t dice_next(uint64_t *dice)
{
    uint64_t value = *dice += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

int64_t roll(struct world *world, int64_t low, int64_t high)
{
    return low + (int64_t)(dice_next(&world->dice) % (uint64_t)(high - low + 1));
}

int64_t roll_low(struct world *world, int64_t low, int64_t high)
{
    return roll(world, low, roll(world, low, roll(world, low, high)));
}

bool chance(struct world *world, int percent)
{
    return roll(world, 0, 99) < percent;
}

static double seconds(const struct world *world)
{
    return (double)(world->now - WORLD_BEGINS) / (double)SECOND;
}

void world_trace(const struct world *world, const char *who, const char *format, ...)
{
    fprintf(world->trace, "%8.3f %-15s ", seconds(world), who);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(world->trace, format, arguments);
    va_end(arguments);
    fputc('\n', world->trace);
}

void violate(struct world *world, const char *rule, const char *format, ...)
{
    if (*world->violation)
        return;
    int length = snprintf(world->violation, sizeof world->violation, "%s at %.3f s: ", rule, seconds(world));
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(world->violation + length, sizeof world->violation - (size_t)length, format, arguments);
    va_end(arguments);
    trace(world, "VIOLATION", "%s", world->violation);
}
