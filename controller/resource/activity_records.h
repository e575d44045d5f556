/*
 * What gateways have recorded in batches. A gateway relies on a record only if it was written before the key's old
 * expiry. So a key may close as idle once a wait for now, begun after that expiry, has brought no later one (G5).
 *
 * That wait covers the Pools too. A gateway that has seen a raised idleTimeout records less often, so the leader must
 * not go by the old one.
 *
 * If the account may not read ActivityRecords, or their kind is not installed, there are taken to be none, unless one
 * has been seen or a gateway says that it writes them. Then no key closes as idle until they can be read.
 */
#pragma once

#include "api/activity.h"
#include "controller/runtime/reconciler.h"

struct activity_records;

struct activity_records *activity_records_start(const struct runtime *runtime);
/* Only when the term ends. */
void activity_records_free(struct activity_records *records);
/* The latest that any record has for this KeyedResource. */
struct activity activity_records_find(const struct activity_records *records, const char *resource_uid);
/* On the wall clock. The caches hold every record and every edit of a Pool that was written before this. */
instant activity_records_complete_until(const struct activity_records *records);
/* Runs the work's key again once that time has reached the present. If the cache is too late, the work fails. */
void activity_records_refresh(struct activity_records *records, struct work *work);
