#include "base/clock.h"

#include "base/process.h"

instant clock_monotonic(const struct process *process)
{
    return process->platform->monotonic_nanoseconds(process->platform) / 1000000;
}

instant clock_cached(const struct process *process)
{
    return process->platform->woke_at(process->platform);
}

double clock_seconds(const struct process *process)
{
    return (double)process->platform->monotonic_nanoseconds(process->platform) / 1e9;
}

instant clock_wall(const struct process *process)
{
    return process->platform->wall(process->platform);
}
