#include "cmd/process_metrics.h"

#include <dirent.h>
#include <malloc.h>

static const struct metric build = {"berth_build_info", "The version that runs.", METRIC_GAUGE, {"version"}};
static const struct metric stall = {"berth_loop_longest_stall_seconds",
                                    "The longest that the event loop has been busy between two polls.", METRIC_GAUGE};
static const struct metric timers = {"berth_loop_timers", "Timers that are set on the event loop.", METRIC_GAUGE};
static const struct metric cpu = {"berth_process_cpu_seconds_total", "User and system CPU time.", METRIC_COUNTER};
static const struct metric resident = {"berth_process_resident_memory_bytes", "Resident memory.", METRIC_GAUGE};
static const struct metric heap = {"berth_process_heap_bytes", "Allocated memory that is in use.", METRIC_GAUGE};
static const struct metric descriptors = {"berth_process_open_fds", "Open file descriptors.", METRIC_GAUGE};

static void count_descriptors(struct process *process)
{
    DIR *directory = opendir("/proc/self/fd");
    if (!directory)
        return;
    int count = -1; /* the directory's own */
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    series_set(metric_series(process, &descriptors, NULL), count);
}

static double seconds_of(uv_timeval_t time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void collect(struct metrics_collector *collector)
{
    const struct loop *loop = container_of(collector, struct process_metrics, collector)->loop;
    struct process *process = loop_process(loop);
    series_set(metric_series(process, &stall, NULL), (double)loop_longest_stall(loop) / SECOND);
    series_set(metric_series(process, &timers, NULL), (double)timers_count(process));
    uv_rusage_t usage;
    if (uv_getrusage(&usage) == 0)
        series_set(metric_series(process, &cpu, NULL), seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime));
    size_t bytes;
    if (uv_resident_set_memory(&bytes) == 0)
        series_set(metric_series(process, &resident, NULL), (double)bytes);
    struct mallinfo2 allocated = mallinfo2();
    series_set(metric_series(process, &heap, NULL), (double)(allocated.uordblks + allocated.hblkhd));
    count_descriptors(process);
}

void process_metrics_start(struct process_metrics *metrics, const struct loop *loop)
{
    metrics->loop = loop;
    struct process *process = loop_process(loop);
    series_set(metric_series(process, &build, BERTH_VERSION), 1);
    metrics_add_collector(process, &metrics->collector, collect);
}
