/* The CycleJob reconciler. */
#pragma once

#include "controller/fleet/fleet.h"
#include "controller/handler/handler_client.h"
#include "controller/resource/resources.h"

struct cycles;

struct cycles *cycles_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers,
                            struct resources *resources);
/* Asked repeatedly once the term is ending: whether every job has finished its cycle and reported. */
bool cycles_wind_down(struct cycles *cycles);
void cycles_stop(struct cycles *cycles);
