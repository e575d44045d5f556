/* Weighs a run of failures by how likely it is by chance. */
#include "controller/fleet/reliability.h"

#include "base/memory.h"

#include <math.h>

#define SHORTEST_RUN 5
#define ENOUGH_SUCCESSES_ELSEWHERE 3
/* How likely a run may be by chance. A needless rest costs little, and a needless replacement more. */
#define REST_BELOW 0.05
#define CONDEMN_BELOW 0.0001
#define FIRST_REST SECOND
#define MOST_DOUBLINGS 4

static struct outcome_counts minus(struct outcome_counts a, struct outcome_counts b)
{
    return (struct outcome_counts){a.successes - b.successes, a.failures - b.failures};
}

/* Laplace's estimate, which is one half when nothing is known. */
static double failure_rate(struct outcome_counts counts)
{
    return (double)(counts.failures + 1) / (double)(counts.successes + counts.failures + 2);
}

/* The others' recent rate shows a failure that all share, and their overall rate a workload that often fails. */
static double chance_of_run(const struct reliability *reliability, const struct outcome_counts *pool)
{
    struct outcome_counts others = minus(*pool, reliability->own);
    double rate = fmax(failure_rate(others), failure_rate(minus(others, reliability->others_before)));
    return reliability->failures < SHORTEST_RUN ? 1 : pow(rate, reliability->failures);
}

void reliability_note_success(struct reliability *reliability, struct outcome_counts *pool)
{
    pool->successes++;
    *reliability = (struct reliability){.own = {reliability->own.successes + 1, reliability->own.failures}};
}

void reliability_note_failure(struct reliability *reliability, struct outcome_counts *pool, bool first_try,
                              bool can_rest, instant now)
{
    /* Work that fails a second time is likely at fault itself, so it raises the failure rate of the whole pool. */
    pool->failures++;
    if (!first_try) {
        reliability->failed_retries++;
        return;
    }
    reliability->own.failures++;
    struct outcome_counts others = minus(*pool, reliability->own);
    if (!reliability->failures++)
        reliability->others_before = others;
    reliability->failed_beside_success |= others.successes > reliability->others_before.successes;
    if (now < reliability->rests_until)
        return;
    reliability->failed_after_rest |= reliability->rests > 0;
    if (can_rest && chance_of_run(reliability, pool) < REST_BELOW) {
        reliability->rests_until = now + (FIRST_REST << MIN(reliability->rests, MOST_DOUBLINGS));
        reliability->rests++;
    }
}

void reliability_note_success_elsewhere(struct reliability *reliability)
{
    reliability->succeeded_elsewhere += reliability->failures > 0;
}

bool reliability_condemns(const struct reliability *reliability, const struct outcome_counts *pool)
{
    return reliability->failed_beside_success &&
           (reliability->failed_after_rest || reliability->succeeded_elsewhere >= ENOUGH_SUCCESSES_ELSEWHERE) &&
           chance_of_run(reliability, pool) < CONDEMN_BELOW;
}
