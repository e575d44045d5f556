/* Stamps the volume of a key that has closed, and deletes it once `retainFor` has passed. */
#pragma once

#include "controller/volume/parts.h"

struct retention;

struct retention *retention_start(const struct volume_parts *parts);
void retention_free(struct retention *retention);
/* Takes each change in the cache after its first list. */
void retention_observe(struct retention *retention, const struct volume *before, const struct volume *after);
void retention_enqueue(struct retention *retention, const char *volume_key);
/* Looks at every volume of this pool again; for NULL, of all pools. O(n) in all volumes. */
void retention_review(struct retention *retention, const char *pool_key);
