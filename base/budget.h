/* A limit on memory that many holders share. Nothing is refused: holders take less while the budget is spent. */
#pragma once

#include "base/memory.h"

/* Set `limit` and zero the rest. */
struct budget {
    size_t limit, used;
};

/* Sets one holder's share, which the holder remembers in `*share`, to `bytes`. */
static inline void budget_charge(struct budget *budget, size_t *share, size_t bytes)
{
    budget->used = budget->used - *share + bytes;
    *share = bytes;
}

static inline bool budget_spent(const struct budget *budget)
{
    return budget->used > budget->limit;
}
