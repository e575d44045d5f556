/* A process for unit tests. Its clock moves only when a test says so, and its randomness is seeded. */
#pragma once

#include "base/process.h"

struct process *virtual_process_new(uint64_t seed);
void virtual_process_free(struct process *process);
/* Moves the clock on, and fires each timer at its time. With 0 it runs what is due now, and all that follows. */
void virtual_process_advance(struct process *process, duration length);
