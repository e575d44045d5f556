/* The KeyedResource reconciler. */
#pragma once

#include "controller/term.h"

void resources_start(struct term *term);
/* Asked repeatedly once the term is ending: whether the activity of Tasks and CycleJobs has been recorded. */
bool resources_wind_down(struct term *term);
void resources_stop(struct term *term);
