/* Runs many seeds, each in a process of its own, so that a crash or a leak fails only its seed. */
#pragma once

#include "test/sim/run/run.h"

struct batch_options {
    int jobs;
    bool fail_fast;
    /* Fails if some fault or rare state was never reached. */
    bool demand_coverage;
};

/* `seeds` is a list such as 1-100,512. Prints failures, counts and the line "N passed, N failed". */
bool batch_run(const char *seeds, struct batch_options batch, const struct run_options *options);
bool batch_seeds_valid(const char *seeds);
