/* Turns a context of the kubeconfig files into a server and a user, by kubectl's rules. */
#pragma once

#include "kube/config/config.h"
#include "kube/config/kubeconfig.h"

/*
 * The first file to have a name or a current context wins. `context` is NULL for the current one. Fills a zeroed
 * config, which is to be freed after a failure too.
 */
bool kube_config_select(struct kube_config *config, const struct kubeconfig *files, size_t count, const char *context,
                        struct error *error);
