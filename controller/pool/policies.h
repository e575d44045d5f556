/* Keeps each Pool's NetworkPolicy as it should be. */
#pragma once

#include "controller/term.h"

struct policies;

struct policies *policies_start(struct term *term);
void policies_free(struct policies *policies);
