/*
 * How much a peer may do that costs work and serves no request. Pure.
 *
 * It begins with H2_OVERHEAD_BURST, and time fills it up to that again. Useful traffic earns more, without that cap,
 * because acknowledgements and cancellations grow with the traffic.
 */
#pragma once

#include "base/time.h"

/* It starts zeroed. */
struct h2_allowance {
    int64_t spent;       /* negative while earnings are left */
    instant refilled_at; /* monotonic */
};

void h2_allowance_earn(struct h2_allowance *allowance, int64_t count);
/* Takes one, and returns false if none is left. */
bool h2_allowance_spend(struct h2_allowance *allowance, instant now);
