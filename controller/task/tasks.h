/* The Task reconciler. */
#pragma once

#include "controller/term.h"

void tasks_start(struct term *term);
/* Asked repeatedly once the term is ending: whether the Lease can go now without losing an attempt's outcome. */
bool tasks_wind_down(struct term *term);
void tasks_stop(struct term *term);
