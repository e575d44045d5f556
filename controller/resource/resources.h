/* The KeyedResource reconciler. */
#pragma once

#include "controller/fleet/fleet.h"
#include "controller/handler/handler_client.h"

struct resources;

struct resources *resources_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers);
/* Records the activity of Tasks and CycleJobs now, because the term is ending. */
void resources_flush(struct resources *resources);
void resources_stop(struct resources *resources);
