/* Finds the configuration where kubectl looks for it. */
#pragma once

#include "kube/config/config.h"

/*
 * From `path` alone, else the files of KUBECONFIG, else ~/.kube/config, else the pod's service account. `path` and
 * `context` may be NULL. Fills a zeroed config, which is to be freed after a failure too.
 */
bool kube_config_load(struct kube_config *config, const char *path, const char *context, struct error *error);
