/* The gauges of each pool. */
#pragma once

#include "controller/fleet/pool_state.h"

/* Removes every pool's series. */
void pool_metrics_reset(struct process *process);
void pool_metrics_set_ready(struct process *process, const struct pool *pool);
void pool_metrics_set_size(struct process *process, const struct pool_state *state, int desired, double load);
