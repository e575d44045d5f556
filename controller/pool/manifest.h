/* The objects that a Pool owns, as JSON. Pure. */
#pragma once

#include "api/resource.h"
#include "api/revision.h"

/* A name for a spare, made from `random`. The caller frees it. */
char *manifest_pod_name(const struct pool *pool, uint64_t random);
/* A spare of an earlier template, or of the current one for NULL. Its volume, if any, has the same name. */
cJSON *manifest_pod(const struct pool *pool, const struct revision *earlier, const char *name);
/* For a pool without volumes: its pod without a name, and with all but the labels printed already. */
cJSON *manifest_common_pod(const struct pool *pool, const struct revision *earlier);
/* A pod for a key that has a volume. Every pod on one volume gets the same name, so the server refuses a second. */
cJSON *manifest_waking_pod(const struct pool *pool, const struct revision *earlier, const struct resource *resource,
                           const char *volume);
/* Overwrites the random part of any of the pool's pod names in `text`, so that a repeated refusal reads the same. */
void manifest_blur_pod_names(const struct pool *pool, char *text);

/* Of both its NetworkPolicy and its PodDisruptionBudget. */
struct object_key manifest_policy_key(const struct object *pool);
/* Admits connections to the pool's instances from Berth's own pods alone. */
cJSON *manifest_policy(const struct pool *pool, const char *system_namespace);
/* Refuses to evict the pool's protected instances, and has no say about any other. */
cJSON *manifest_budget(const struct pool *pool);
