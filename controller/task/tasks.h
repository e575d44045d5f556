/* The Task reconciler: queues each Task, runs its attempts, and is the only one to write it. */
#pragma once

#include "controller/resource/key_hold.h"

struct tasks;

struct tasks *tasks_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers,
                          struct key_holds *holds);
/* Asked repeatedly once the term is ending: whether the Lease can go now without losing an attempt's outcome. */
bool tasks_wind_down(struct tasks *tasks);
void tasks_stop(struct tasks *tasks);
