/* The end of a run: once the faults are over, all that waits is served, nothing is left over, and Berth goes quiet. */
#pragma once

#include "test/sim/run/cast.h"

void settle(struct cast *cast);
