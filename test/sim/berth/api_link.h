/* The API transport of one process: latency and faults in front of the model of the API server. */
#pragma once

#include "kube/transport/transport.h"
#include "test/sim/berth/link.h"

struct kube_transport *api_link_new(const struct link_options *options);
/* Lets a fault that has just begun act on the open watches. */
void api_link_disturb(struct kube_transport *transport);
size_t api_link_open_transfers(const struct kube_transport *transport);
