/* Keeps each Pool's templates as ControllerRevisions, so that the last good one can go on making pods. */
#pragma once

#include "api/revision.h"
#include "controller/fleet/fleet.h"
#include "controller/runtime/reconciler.h"

struct revisions;

/* A Pool's key is put into `pools` when what revisions_find says of it may have changed. */
struct revisions *revisions_start(const struct runtime *runtime, struct fleet *fleet, struct reconciler *pools);
void revisions_free(struct revisions *revisions);
/* The Pool's template with this hash, or NULL. Borrowed until the loop next runs. */
const struct revision *revisions_find(const struct revisions *revisions, const struct pool *pool, const char *hash);
