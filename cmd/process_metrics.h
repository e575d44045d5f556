/* Metrics about the program itself. */
#pragma once

#include "base/loop.h"
#include "base/metrics.h"

struct process_metrics {
    struct metrics_collector collector;
    const struct loop *loop;
};

void process_metrics_start(struct process_metrics *metrics, const struct loop *loop);
