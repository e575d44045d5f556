/* Which readiness probes Berth can run in the kubelet's place. */
#pragma once

#include "api/pool.h"

/* The container whose plain HTTP or TCP readiness probe alone decides whether a pod of this spec is ready, or NULL. */
const cJSON *probe_deciding_container(const cJSON *pod_spec);
void probe_decode(struct pool_probe *probe, const cJSON *pod_spec);
