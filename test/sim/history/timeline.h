/* The trace's lines for changes in the API and for work in the apps. Both do nothing in a run without a trace. */
#pragma once

#include "test/sim/history/records.h"

void timeline_change(const struct world *world, const struct api_change *change, const struct api_object *object);
void timeline_work(const struct world *world, const struct work *work, const char *verb);
