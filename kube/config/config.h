/* The server to talk to and the user to be. load.h finds them. */
#pragma once

#include "base/json.h"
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
    char *context_namespace; /* or NULL */
    char *own_namespace;     /* of the pod that this process runs in, or NULL outside a cluster */
};

void kube_config_free(struct kube_config *config);

/* Whether the text has no control character that an HTTP header forbids. */
bool kube_fits_header(const char *text);
/* Refuses what cannot stand in a header. */
bool kube_user_set_token(struct kube_user *user, const char *token, struct error *error);
