#include "base/random.h"

#include <uv.h>

uint64_t random_number(void)
{
    uint64_t number;
    if (uv_random(NULL, NULL, &number, sizeof number, 0, NULL) != 0)
        abort();
    return number;
}

duration random_backoff(unsigned failures, duration first, duration limit)
{
    duration delay = first;
    for (unsigned i = 1; i < failures && delay < limit; i++)
        delay *= 2;
    delay = MIN(delay, limit);
    return delay + (duration)(random_number() % (uint64_t)(delay / 10 + 1));
}
