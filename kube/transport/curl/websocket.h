/* The real exec transport: one WebSocket to the API server for each command. */
#pragma once

#include "kube/transport/curl/connector.h"
#include "kube/transport/exec_transport.h"

struct kube_exec_transport *websocket_transport_new(struct connector *connector);
/* Every exec must have been closed. Runs the loop to finish closing, so call it from outside the loop. */
void websocket_transport_free(struct kube_exec_transport *transport);
