/* The fleet's parts, for those of its own modules that work on all of them. fleet.c owns them. */
#pragma once

#include "controller/fleet/binding.h"
#include "controller/fleet/outliers.h"

struct fleet_parts {
    const struct runtime *runtime;
    struct notifier *notifier;
    struct pool_table *pools;
    struct instance_table *instances;
    struct binding_table *bindings;
    struct outliers *outliers;
};
