/* The Pool reconciler. */
#pragma once

#include "controller/term.h"

void pools_start(struct term *term);
void pools_stop(struct term *term);
