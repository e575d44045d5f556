/* A process's clocks. */
#pragma once

#include "base/time.h"

struct process;

instant clock_monotonic(const struct process *process);
/* Monotonic, as of when the loop last woke: cheaper than clock_monotonic, and too old for a fence. */
instant clock_cached(const struct process *process);
/* Monotonic, for measuring below a millisecond. */
double clock_seconds(const struct process *process);
instant clock_wall(const struct process *process);
