#include "http/h2/allowance.h"

#include "http/h2/limits.h"

/* Enough to acknowledge all that a connection can have in flight, and so little that a flood is soon over. */
#define MAX_EARNED 100000
#define REFILL_INTERVAL (SECOND / H2_OVERHEAD_PER_SECOND)

void h2_allowance_earn(struct h2_allowance *allowance, int64_t count)
{
    allowance->spent = MAX(allowance->spent - count, -MAX_EARNED);
}

bool h2_allowance_spend(struct h2_allowance *allowance, instant now)
{
    int64_t refills = (now - allowance->refilled_at) / REFILL_INTERVAL;
    allowance->refilled_at += refills * REFILL_INTERVAL;
    if (allowance->spent > 0)
        allowance->spent = MAX(allowance->spent - refills, 0);
    if (allowance->spent >= H2_OVERHEAD_BURST)
        return false;
    allowance->spent++;
    return true;
}
