/* The CycleJob reconciler. */
#pragma once

#include "controller/term.h"

void cycles_start(struct term *term);
/* Asked repeatedly once the term is ending: whether every job has finished its cycle and reported. */
bool cycles_wind_down(struct term *term);
void cycles_stop(struct term *term);
