/* The CycleJob reconciler: starts each job's cycles, one after the other, and reports on them. */
#pragma once

#include "controller/resource/key_hold.h"

struct cycles;

struct cycles *cycles_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers,
                            struct key_holds *holds);
/* Asked repeatedly once the term is ending: whether every job has finished its cycle and reported. */
bool cycles_wind_down(struct cycles *cycles);
void cycles_stop(struct cycles *cycles);
