/* A process's random numbers, and the backoff that is built on them. */
#pragma once

#include "base/clock.h"

uint64_t random_number(const struct process *process);
/* `first` after one failure, doubling up to `limit`, plus up to a tenth of jitter. */
duration random_backoff(const struct process *process, unsigned failures, duration first, duration limit);
