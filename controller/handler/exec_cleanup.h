/*
 * Records of execs that may go, now that their outcomes are stored elsewhere. The next exec in the same container
 * removes them at no extra cost. If none comes soon, one is made for the purpose.
 */
#pragma once

#include "controller/handler/admission.h"
#include "controller/runtime/runtime.h"

struct exec_cleanup;

struct exec_cleanup *exec_cleanup_new(const struct runtime *runtime, struct call_limits *limits);
void exec_cleanup_free(struct exec_cleanup *cleanup);
void exec_cleanup_add(struct exec_cleanup *cleanup, const struct pod *pod, const char *container, const char *id);
/* The container's IDs, separated by spaces, for the caller to pass on and free; or NULL. */
char *exec_cleanup_take(struct exec_cleanup *cleanup, const struct pod *pod, const char *container);
