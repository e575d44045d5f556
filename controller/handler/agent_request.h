/* One request to the agent in a sandbox's pod: with the instance's credential, through the fence, on a kept connection.
 */
#pragma once

#include "api/agent.h"
#include "api/pod.h"
#include "controller/handler/pod_request.h"

#define AGENT_CONNECT_TIMEOUT (5 * SECOND)

bool agent_is_in(const struct pod *pod, const char *container);

/*
 * As pod_request_start, whose `options` need say only what to send and how to take the answer. `old` is the IDs of
 * records that may go, or NULL. Returns NULL, and never calls back, while the pod's credential is not known.
 */
struct pod_request *agent_request_start(const struct runtime *runtime, const struct pod *pod, const char *old,
                                        struct pod_request_options options, pod_callback *callback, void *context);
