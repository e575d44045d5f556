/* The admin endpoint: /healthz, /readyz and /metrics. */
#pragma once

#include "base/error.h"
#include "base/loop.h"

struct admin;

/* `not_ready` gives the reason why the process is not ready, or NULL. */
struct admin *admin_start(struct loop *loop, const char *listen, const char *(*not_ready)(void *context), void *context,
                          struct error *error);
/* Runs the loop to finish closing, so call it from outside the loop. Takes NULL. */
void admin_free(struct admin *admin);
