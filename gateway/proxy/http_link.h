/* Does for routing what it needs done over the network, with the proxy's HTTP client. */
#pragma once

#include "base/process.h"
#include "gateway/routing/instance_link.h"
#include "http/client.h"

struct instance_link *http_link_new(struct process *process, struct http_client *client);
/* Its probes must have ended. */
void http_link_free(struct instance_link *link);
