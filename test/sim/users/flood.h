/* G10: hundreds of new keys bind in one pool and go idle together, while single new keys of another pool are timed. */
#pragma once

#include "test/sim/users/users.h"

/* The API server's latency for a write in such a run, as in production. */
#define FLOOD_WRITE_LATENCY 50

/* For a run without faults. It makes its own two Pools. */
void flood_start(struct users *users);
