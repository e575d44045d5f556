/* Puts the agent into a sandbox's pod. */
#pragma once

#include "api/pool.h"
#include "controller/runtime/runtime.h"

/* Does nothing in a pool without `spec.sandbox`. In any other, the pod's template must take the agent. */
void manifest_add_agent(cJSON *pod, const struct pool *pool, const struct runtime *runtime);
