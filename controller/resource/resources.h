/* The KeyedResource reconciler. */
#pragma once

#include "controller/term.h"

void resources_start(struct term *term);
/* Records the activity of Tasks and CycleJobs now, because the term is ending. */
void resources_flush(struct term *term);
void resources_stop(struct term *term);
