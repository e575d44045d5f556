/* One run: a seed decides the cluster, the Pools, the users and the faults of five minutes. Then all settles. */
#pragma once

#include "test/sim/api/catalog.h"
#include "test/sim/core/trouble.h"

struct run_result {
    char violation[sizeof((struct world *)0)->violation]; /* empty if it passed */
    uint64_t dice;                                        /* at the end, which sums the whole run up */
    uint64_t tallies[TALLY_COUNT];
    uint64_t troubles[TROUBLE_COUNT];
};

struct run_options {
    const struct api_catalog *catalog;
    FILE *trace;   /* or NULL */
    FILE *objects; /* or NULL: gets each of Berth's kinds that users write, as a line of JSON */
};

struct run_result run_seed(uint64_t seed, const struct run_options *options);
