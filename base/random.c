#include "base/random.h"

#include "base/process.h"

uint64_t random_number(const struct process *process)
{
    return process->platform->random(process->platform);
}

duration random_backoff(const struct process *process, unsigned failures, duration first, duration limit)
{
    duration delay = first;
    for (unsigned i = 1; i < failures && delay < limit; i++)
        delay *= 2;
    delay = MIN(delay, limit);
    return delay + (duration)(random_number(process) % (uint64_t)(delay / 10 + 1));
}
