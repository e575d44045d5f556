/* Records by name, made on first use and kept until the run ends. A record must begin with a `struct map_node`. */
#pragma once

#include "base/map.h"
#include "test/sim/core/world.h"

struct table {
    struct map map;
    struct world *world;
    size_t record_size;
};

void table_init(struct table *table, struct world *world, size_t record_size);
/* The record under the formatted name. A new one is zeroed. */
PRINTF_LIKE(2) void *table_at(struct table *table, const char *format, ...);
