/* Runs a hook as the kubelet would. It blocks. */
#pragma once

#include "agent/hook/hook.h"
#include "agent/system/environment.h"

/*
 * A command takes the place of this process, with the container's environment. An HTTP request succeeds with an answer
 * of any status.
 */
bool hook_run(const struct hook *hook, const struct environment *environment, struct error *error);
