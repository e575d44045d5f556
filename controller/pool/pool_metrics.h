/* The metrics of each pool. They are set afresh for each scrape, so a deleted pool leaves no series. */
#pragma once

#include "controller/fleet/pool_state.h"

/* Removes every pool's series. */
void pool_metrics_reset(struct process *process);
void pool_metrics_set_ready(struct process *process, const struct pool *pool);
void pool_metrics_set_size(struct process *process, const struct pool_state *state, int desired, double load);
/* What the pool has cost during this term, and how often its spares were enough. */
void pool_metrics_set_cost(struct process *process, const struct pool_state *state);
