#include "test/sim/run/batch.h"

#include "base/text.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* In seconds of CPU time. A run that loops never returns to the scheduler, which would notice. */
#define RUN_LIMIT 120

/* Shared with the process that runs it. */
struct slot {
    pid_t process; /* 0 if it is free */
    uint64_t seed;
    struct run_result result;
};

struct totals {
    uint64_t passed, failed;
    struct run_result sums;
    struct run_result seeds; /* how many seeds reached each */
};

struct seed_range {
    int64_t first, last;
};

static bool take_range(struct slice *list, struct seed_range *range)
{
    struct slice item = slice_take(list, ',');
    bool is_range = memchr(item.data, '-', item.length);
    AUTO_FREE char *first = text_from_slice(slice_take(&item, '-'));
    AUTO_FREE char *last = text_from_slice(item);
    return text_to_integer(first, &range->first) && text_to_integer(is_range ? last : first, &range->last) &&
           range->first <= range->last && range->last < INT64_MAX;
}

bool batch_seeds_valid(const char *seeds)
{
    struct slice list = slice_of(seeds);
    for (struct seed_range range; take_range(&list, &range);) {
        if (!list.length)
            return true;
    }
    return false;
}

static void add(uint64_t *sums, uint64_t *seeds, const uint64_t *counts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        sums[i] += counts[i];
        seeds[i] += counts[i] > 0;
    }
}

/* Waits for a run to end, and returns its slot. NULL if none is running. */
static struct slot *reap(struct slot *slots, struct totals *totals)
{
    int status;
    pid_t process = wait(&status);
    if (process < 0)
        return NULL;
    struct slot *slot = slots;
    while (slot->process != process)
        slot++;
    slot->process = 0;
    const struct run_result *result = &slot->result;
    add(totals->sums.tallies, totals->seeds.tallies, result->tallies, TALLY_COUNT);
    add(totals->sums.troubles, totals->seeds.troubles, result->troubles, TROUBLE_COUNT);
    if (!status && !*result->violation) {
        totals->passed++;
        return slot;
    }
    totals->failed++;
    printf("seed %" PRIu64 " failed: %s\n", slot->seed,
           *result->violation    ? result->violation
           : WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                 : "a sanitizer has reported an error");
    return slot;
}

static void launch(struct slot *slot, uint64_t seed, const struct run_options *options)
{
    *slot = (struct slot){.seed = seed};
    fflush(NULL);
    pid_t process = fork();
    if (process < 0) {
        perror("fork");
        exit(EXIT_FAILURE);
    }
    if (process) {
        slot->process = process;
        return;
    }
    setrlimit(RLIMIT_CPU, &(struct rlimit){RUN_LIMIT, RUN_LIMIT + 1});
    slot->result = run_seed(seed, options);
    exit(EXIT_SUCCESS);
}

/* Returns how many were never reached. */
static uint64_t print_row(const char *name, uint64_t sum, uint64_t seeds, uint64_t runs)
{
    printf("%-42s %12" PRIu64 " %10.2f %8" PRIu64 "\n", name, sum, (double)sum / (double)runs, seeds);
    return !sum;
}

#define TALLY_TEXT(name, text) text,

static uint64_t print_counts(const struct totals *totals)
{
    static const char *const names[] = {TALLIES(TALLY_TEXT)};
    uint64_t runs = totals->passed + totals->failed;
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

bool batch_run(const char *seeds, struct batch_options batch, const struct run_options *options)
{
    size_t size = (size_t)batch.jobs * sizeof(struct slot);
    struct slot *slots = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct totals totals = {0};
    struct slice list = slice_of(seeds);
    int launched = 0;
    for (struct seed_range range; list.length && take_range(&list, &range);) {
        for (int64_t seed = range.first; seed <= range.last && !(batch.fail_fast && totals.failed); seed++)
            launch(launched < batch.jobs ? &slots[launched++] : reap(slots, &totals), (uint64_t)seed, options);
    }
    while (reap(slots, &totals))
        continue;
    if (totals.passed + totals.failed == 1)
        printf("the dice end at %016" PRIx64 "\n", slots->result.dice);
    munmap(slots, size);

    if (!options->trace && !options->objects && !(batch.fail_fast && totals.failed) && print_counts(&totals) &&
        batch.demand_coverage) {
        puts("failed: these seeds have not reached everything above");
        totals.failed++;
    }
    printf("%" PRIu64 " passed, %" PRIu64 " failed\n", totals.passed, totals.failed);
    return !totals.failed;
}
