/* Divides the waiting Tasks of a shared queue among its pools, so that each counts toward the size of exactly one. */
#pragma once

#include "base/memory.h"

/* From the quickest way to run a Task to the slowest. */
enum capacity { CAPACITY_SLOTS, CAPACITY_READY, CAPACITY_STARTING, CAPACITY_GROWTH, CAPACITY_COUNT };

struct pool_offer {
    int64_t capacity[CAPACITY_COUNT]; /* in Tasks */
    int64_t committed;                /* what other queues already count toward this pool */
    bool troubled;                    /* its new pods do not come up */
    int64_t share;                    /* the result */
};

/* Earlier offers are preferred. What fits nowhere waits for the first pool that is not troubled. */
void share_divide(int64_t waiting, struct pool_offer *offers, size_t count);
