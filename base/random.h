/* A process's random numbers, and what is built on them. A real process has the kernel's, which are fit for keys. */
#pragma once

#include "base/clock.h"

uint64_t random_number(const struct process *process);
void random_bytes(const struct process *process, unsigned char *bytes, size_t count);
/* `first` after one failure, doubling up to `limit`, plus up to a tenth of jitter. */
duration random_backoff(const struct process *process, unsigned failures, duration first, duration limit);

/* Lower-case letters and digits that nobody can guess, beginning with a letter. */
struct random_name {
    char text[21];
};

struct random_name random_name(const struct process *process);
