/* Checks of how things stand in the API, as a person with kubectl would see it. */
#pragma once

#include "test/sim/history/records.h"

/* G9: from now on, each key that waits must say why. */
void standing_patrol(struct records *records);
/* The name of a Task that has not finished, or NULL. It lasts until the next write. */
const char *standing_unfinished_task(const struct records *records);
/* G6: whether only what the Pools ask for is left, as it must be some time after all work has ended. */
bool standing_is_tidy(struct records *records, size_t gateways, struct error *obstacle);
