/* One run of an exec credential plugin, as a child process that the loop never waits for. */
#pragma once

#include "base/loop.h"
#include "kube/config/config.h"

struct plugin_run;

/* Gets the `status` of the ExecCredential, or else a failure. */
typedef void plugin_callback(void *context, const cJSON *status, const char *failure);

/* Calls back exactly once, from the loop, unless cancelled. The plugin must outlive the run. */
struct plugin_run *plugin_start(struct loop *loop, const struct kube_plugin *plugin, plugin_callback *callback,
                                void *context);
/* Kills the process. Takes NULL. */
void plugin_cancel(struct plugin_run *run);
