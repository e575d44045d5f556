/* How often each fault and each rare state was reached in a batch of runs, so that a batch that tests nothing shows. */
#pragma once

#include "test/sim/run/run.h"

/* A zeroed one is ready for use. */
struct totals {
    uint64_t runs;
    struct run_result sums;
    struct run_result seeds; /* how many seeds reached each */
};

void totals_add(struct totals *totals, const struct run_result *result);
/* Returns how many were never reached. */
uint64_t totals_print(const struct totals *totals);
