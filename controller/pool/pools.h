/* The Pool reconciler. */
#pragma once

#include "controller/term.h"

void pools_start(struct term *term);
/* Whether a pod create is still unanswered. */
bool pools_creating(const struct term *term);
void pools_stop(struct term *term);
