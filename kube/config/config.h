/* The server to talk to and the user to be, chosen as kubectl chooses them. */
#pragma once

#include "kube/config/kubeconfig.h"
#include "kube/config/server.h"

/* A program that prints credentials. */
struct kube_plugin {
    cJSON *command;     /* the program and its arguments; NULL without a plugin */
    cJSON *environment; /* NAME=VALUE, over the process's own */
    char *api_version, *install_hint;
};

struct kube_user {
    char *authorization; /* the header's value, or NULL */
    struct buffer certificate, key;
    char *token_file, *certificate_file, *key_file; /* where the above came from, to be read again */
    cJSON *impersonation;                           /* whole header lines */
    struct kube_plugin plugin;
};

struct kube_config {
    struct kube_server server;
    struct kube_user user;
    char *own_namespace;
};

/*
 * From `path` alone, else the files of KUBECONFIG, else ~/.kube/config, else the pod's service account. `path` and
 * `context` may be NULL. Both functions fill a zeroed config, which is to be freed after a failure too.
 */
bool kube_config_load(struct kube_config *config, const char *path, const char *context, struct error *error);
/* From files that are already parsed. The first to have a name or a current context wins. */
bool kube_config_select(struct kube_config *config, const struct kubeconfig *files, size_t count, const char *context,
                        struct error *error);
void kube_config_free(struct kube_config *config);

/* Refuses what cannot stand in a header. */
bool kube_user_set_token(struct kube_user *user, const char *token, struct error *error);
