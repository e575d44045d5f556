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

static inline struct instance *fleet_parts_observe_pod(const struct fleet_parts *fleet, const struct pod *pod)
{
    struct instance *instance = instance_table_observe(fleet->instances, pod);
    binding_table_observe(fleet->bindings, instance);
    instance_refresh(instance);
    return instance;
}
