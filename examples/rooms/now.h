/* The time in milliseconds. */
#pragma once

#include "base/time.h"

#include <time.h>

static inline instant now_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec / 1000000;
}
