/* The exec transport of one process: the way through the API server and a kubelet to a pod's shell, with its faults. */
#pragma once

#include "kube/transport/exec_transport.h"
#include "test/sim/berth/link.h"

struct kube_exec_transport *exec_link_new(const struct link_options *options);
size_t exec_link_open_channels(const struct kube_exec_transport *transport);
