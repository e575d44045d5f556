/* An array of instants, one for each surplus instance. */
#include "controller/pool/surplus.h"

#include <string.h>

void surplus_set(struct surplus *surplus, int count, instant now)
{
    if (!count) {
        free(surplus->since);
        surplus->since = NULL;
    } else if (count > surplus->count) {
        surplus->since = memory_resize(surplus->since, (size_t)count * sizeof(instant));
        for (int i = surplus->count; i < count; i++)
            surplus->since[i] = now;
    }
    surplus->count = count;
}

int surplus_take(struct surplus *surplus, instant latest, int most)
{
    int taken = 0;
    while (taken < MIN(surplus->count, most) && surplus->since[taken] <= latest)
        taken++;
    surplus->count -= taken;
    if (taken)
        memmove(surplus->since, surplus->since + taken, (size_t)surplus->count * sizeof(instant));
    return taken;
}

instant surplus_oldest(const struct surplus *surplus)
{
    return surplus->count ? surplus->since[0] : NEVER;
}
