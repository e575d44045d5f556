/* Random numbers from the kernel, and the backoff that is built on them. */
#pragma once

#include "base/clock.h"

uint64_t random_number(void);
/* `first` after one failure, doubling up to `limit`, plus up to a tenth of jitter. */
duration random_backoff(unsigned failures, duration first, duration limit);
