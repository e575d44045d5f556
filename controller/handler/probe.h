/* Runs a readiness check on a pod again and again, at short and growing intervals, until it passes. */
#pragma once

#include "api/pod.h"
#include "controller/runtime/runtime.h"

struct probe;

/* `passed` runs once, from the loop, after which the handle is void. It never runs for a cancelled probe. */
struct probe *probe_start(const struct runtime *runtime, const char *ip, const struct pool_probe *check,
                          void (*passed)(void *context), void *context);
/* Takes NULL. */
void probe_cancel(struct probe *probe);
