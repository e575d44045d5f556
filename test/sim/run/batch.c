#include "test/sim/run/batch.h"

#include "base/text.h"
#include "test/sim/run/totals.h"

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

struct verdicts {
    uint64_t passed, failed;
    struct totals totals;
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

/* Waits for a run to end, and returns its slot. NULL if none is running. */
static struct slot *reap(struct slot *slots, struct verdicts *verdicts)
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
    totals_add(&verdicts->totals, result);
    if (!status && !*result->violation) {
        verdicts->passed++;
        return slot;
    }
    verdicts->failed++;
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

bool batch_run(const char *seeds, struct batch_options batch, const struct run_options *options)
{
    size_t size = (size_t)batch.jobs * sizeof(struct slot);
    struct slot *slots = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct verdicts verdicts = {0};
    struct slice list = slice_of(seeds);
    int launched = 0;
    for (struct seed_range range; list.length && take_range(&list, &range);) {
        for (int64_t seed = range.first; seed <= range.last; seed++) {
            struct slot *slot = launched < batch.jobs ? &slots[launched++] : reap(slots, &verdicts);
            if (batch.fail_fast && verdicts.failed)
                break;
            launch(slot, (uint64_t)seed, options);
        }
    }
    while (reap(slots, &verdicts))
        continue;
    if (verdicts.passed + verdicts.failed == 1)
        printf("the dice end at %016" PRIx64 "\n", slots->result.dice);
    munmap(slots, size);

    if (!options->trace && !options->objects && !(batch.fail_fast && verdicts.failed) &&
        totals_print(&verdicts.totals) && batch.demand_coverage) {
        puts("failed: these seeds have not reached everything above");
        verdicts.failed++;
    }
    printf("%" PRIu64 " passed, %" PRIu64 " failed\n", verdicts.passed, verdicts.failed);
    return !verdicts.failed;
}
