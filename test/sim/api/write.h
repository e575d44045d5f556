/*
 * Create, update, merge patch, delete, and binding a Pod to a Node. Each prints its answer and returns the status.
 *
 * A delete follows the real server step by step. A Pod first gets its deletionTimestamp in a change of its own, even if
 * it is then removed at once. Finalizers hold an object back, and a propagationPolicy adds the garbage collector's.
 *
 * Left out: generateName, dry runs, other kinds of patch, deleting collections, and evictions. To evict a Pod, write
 * its DisruptionTarget condition and delete it.
 */
#pragma once

#include "test/sim/api/call.h"

int api_create(const struct api_call *call);
int api_update(const struct api_call *call);
int api_patch(const struct api_call *call);
int api_delete(const struct api_call *call);
int api_bind(const struct api_call *call);
