/* The KeyedResource reconciler: binds each key to an instance, constructs it, and closes it when its time has come. */
#pragma once

#include "controller/resource/key_hold.h"

struct resources;

struct resources *resources_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers,
                                  struct volumes *volumes);
/* Where Tasks and CycleJobs hold their keys. */
struct key_holds *resources_key_holds(const struct resources *resources);
/* Records the activity of Tasks and CycleJobs now, because the term is ending. */
void resources_flush(struct resources *resources);
void resources_stop(struct resources *resources);
