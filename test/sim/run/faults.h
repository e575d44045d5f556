/*
 * Decides which faults a run has, and when. Each run uses only some of the kinds, because one fault often hides
 * another's effect, and gives the checks an excuse.
 */
#pragma once

#include "test/sim/run/cast.h"

/* They begin until the users go home. */
void faults_start(struct cast *cast);
