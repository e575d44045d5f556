/* The real transport: requests by libcurl, and execs by libwebsockets over libcurl's connections. */
#pragma once

#include "base/loop.h"
#include "kube/config/config.h"
#include "kube/transport/transport.h"

/* Does not touch the network. The config must outlive it, and its user changes as credentials are renewed. */
struct kube_transport *kube_curl_transport_new(struct loop *loop, struct kube_config *config);
/* Every transfer and exec must have been closed. Runs the loop to finish closing, so call it outside. Takes NULL. */
void kube_curl_transport_free(struct kube_transport *transport);
