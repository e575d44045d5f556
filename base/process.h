/*
 * What one controller or gateway has to itself: its clock, randomness, timers, metrics and log. None of them is global,
 * so several can live in one program, each on a clock of its own.
 *
 * Nearly every module is handed the process, and passes it to clock.h, random.h, timer.h, metrics.h and log.h.
 */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/timer.h"

/* What a process takes from the machine. loop.h has the real one, and a test may bring its own. */
struct platform {
    int64_t (*monotonic_nanoseconds)(struct platform *platform);
    instant (*woke_at)(struct platform *platform);
    instant (*wall)(struct platform *platform);
    uint64_t (*random)(struct platform *platform);
    void (*write_log)(struct platform *platform, struct slice line);
};

struct process {
    struct platform *platform;
    struct hash_seed hash_seed;
    struct timers *timers;
    struct metrics *metrics;
    enum log_level log_level; /* its owner may set these two */
    enum log_format log_format;
};

/* The platform must outlive it. Whoever makes the process also fires its timers (timer.h). */
struct process *process_new(struct platform *platform);
/* Every timer must have been stopped. */
void process_free(struct process *process);
