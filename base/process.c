#include "base/process.h"

#include "base/metrics.h"

struct process *process_new(struct platform *platform)
{
    struct process *process = memory_new(struct process);
    *process = (struct process){.platform = platform, .timers = timers_new(), .log_level = LOG_LEVEL_INFO};
    for (size_t i = 0; i < ARRAY_LENGTH(process->hash_seed.words); i++)
        process->hash_seed.words[i] = platform->random(platform);
    process->metrics = metrics_new(&process->hash_seed);
    return process;
}

void process_free(struct process *process)
{
    metrics_free(process->metrics);
    timers_free(process->timers);
    free(process);
}
