/* The admin endpoint: /healthz, /readyz and /metrics. */
#pragma once

#include "base/error.h"
#include "base/process.h"
#include "net/socket.h"

struct admin;

/* `not_ready` gives the reason why the process is not ready, or NULL. */
struct admin *admin_start(struct process *process, struct socket_driver *sockets, const char *listen,
                          const char *(*not_ready)(void *context), void *context, struct error *error);
/* Takes NULL. */
void admin_free(struct admin *admin);
