/* The command line. */
#pragma once

#include "gateway/gateway.h"

struct options {
    bool controller, gateway; /* the roles to run */
    const char *kubeconfig, *context, *namespace, *system_namespace, *admin_listen;
    const char *agent_image;
    bool leader_elect;
    int log_level, log_format;
    struct gateway_settings gateway_settings;
};

/* Returns false if there is nothing to run: help, the version or an error has been printed, and `status` is set. */
bool options_parse(struct options *options, char *const *arguments, int *status);
