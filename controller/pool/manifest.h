/* The objects that a Pool owns, as JSON. Pure. */
#pragma once

#include "api/revision.h"

#define POD_SUFFIX_LENGTH 5

/* Of an earlier template, or of the current one for NULL. Its name is made from `random`. */
cJSON *manifest_pod(const struct pool *pool, const struct revision *earlier, uint64_t random);
/* Overwrites the random part of any of the pool's pod names in `text`, so that a repeated refusal reads the same. */
void manifest_blur_pod_names(const struct pool *pool, char *text);

/* Of both its NetworkPolicy and its PodDisruptionBudget. */
struct object_key manifest_policy_key(const struct object *pool);
/* Admits connections to the pool's instances from Berth's own pods alone. */
cJSON *manifest_policy(const struct pool *pool, const char *system_namespace);
/* Refuses to evict the pool's protected instances, and has no say about any other. */
cJSON *manifest_budget(const struct pool *pool);
