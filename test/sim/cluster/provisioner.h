/* Binds each PersistentVolumeClaim after a while, and holds a deleted one back until no pod on a node has it. */
#pragma once

#include "test/sim/history/records.h"

void provisioner_start(struct records *records);
/* Why the scheduler cannot place the pod yet, or NULL. */
const char *provisioner_obstacle(struct world *world, const struct pod_record *pod);
