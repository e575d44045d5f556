/* Remembers since when each surplus instance has been surplus. Pure. Zeroed, there is no surplus. */
#pragma once

#include "base/time.h"

struct surplus {
    instant *since; /* the oldest first */
    int count;
};

/* A lower count drops the newest instants, so those that remain have been surplus without a break. */
void surplus_set(struct surplus *surplus, int count, instant now);
/* Takes out up to `most` that began by `latest`, and returns how many. */
int surplus_take(struct surplus *surplus, instant latest, int most);
/* When the oldest began, or NEVER. */
instant surplus_oldest(const struct surplus *surplus);
