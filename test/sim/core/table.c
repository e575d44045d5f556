#include "test/sim/core/table.h"

#include "base/buffer.h"

static void clear(void *map)
{
    map_clear(map);
}

void table_init(struct table *table, struct world *world, size_t record_size)
{
    *table = (struct table){.world = world, .record_size = record_size};
    map_init(&table->map, &fixed_hash_seed);
    world_defer(world, clear, &table->map);
}

void *table_at(struct table *table, const char *format, ...)
{
    AUTO_BUFFER struct buffer name = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&name, format, arguments);
    va_end(arguments);
    struct map_node *record = map_find(&table->map, buffer_slice(&name).data);
    if (!record) {
        record = world_keep(table->world, memory_zeroed(table->record_size));
        map_insert(&table->map, record, world_copy(table->world, buffer_slice(&name).data));
    }
    return record;
}
