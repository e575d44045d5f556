/* The garbage collector, for what Pools own: in the background and in the foreground, up to 5 s late. */
#pragma once

#include "test/sim/core/world.h"

void collector_start(struct world *world);
