#include "test/sim/run/totals.h"

#include <inttypes.h>

static void add(uint64_t *sums, uint64_t *seeds, const uint64_t *counts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        sums[i] += counts[i];
        seeds[i] += counts[i] > 0;
    }
}

void totals_add(struct totals *totals, const struct run_result *result)
{
    totals->runs++;
    add(totals->sums.tallies, totals->seeds.tallies, result->tallies, TALLY_COUNT);
    add(totals->sums.troubles, totals->seeds.troubles, result->troubles, TROUBLE_COUNT);
}

/* Returns 1 if it was never reached. */
static uint64_t print_row(const char *name, uint64_t sum, uint64_t seeds, uint64_t runs)
{
    printf("%-42s %12" PRIu64 " %10.2f %8" PRIu64 "\n", name, sum, (double)sum / (double)runs, seeds);
    return !sum;
}

#define TALLY_TEXT(name, text) text,

uint64_t totals_print(const struct totals *totals)
{
    static const char *const names[] = {TALLIES(TALLY_TEXT)};
    uint64_t runs = totals->runs;
    uint64_t unreached = 0;
    printf("%-42s %12s %10s %8s\n", "what happened", "times", "a seed", "seeds");
    for (int i = 0; i < TALLY_COUNT; i++)
        unreached += print_row(names[i], totals->sums.tallies[i], totals->seeds.tallies[i], runs);
    printf("\n%-42s %12s %10s %8s\n", "faults that took effect", "times", "a seed", "seeds");
    for (int i = 0; i < TROUBLE_COUNT; i++)
        unreached +=
            print_row(trouble_name((enum trouble_kind)i), totals->sums.troubles[i], totals->seeds.troubles[i], runs);
    return unreached;
}
