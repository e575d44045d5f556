/* The Task reconciler. */
#pragma once

#include "controller/fleet/fleet.h"
#include "controller/handler/handler_client.h"
#include "controller/resource/resources.h"

struct tasks;

struct tasks *tasks_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers,
                          struct resources *resources);
/* Asked repeatedly once the term is ending: whether the Lease can go now without losing an attempt's outcome. */
bool tasks_wind_down(struct tasks *tasks);
void tasks_stop(struct tasks *tasks);
