/* One kubeconfig file, checked as kubectl checks a file that it loads: every entry, whether it is used or not. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct kubeconfig {
    char *path;
    cJSON *root;
};

/* `path` only names the text. Free the result after a failure too. */
bool kubeconfig_parse(struct kubeconfig *file, const char *path, struct slice text, struct error *error);
void kubeconfig_free(struct kubeconfig *file);
/* The entry of that name in the list "clusters", "contexts" or "users", or NULL. */
const cJSON *kubeconfig_entry(const struct kubeconfig *file, const char *list, const char *name);
/* A path that the file mentions, made independent of the working directory. The caller frees it. */
char *kubeconfig_resolve_path(const struct kubeconfig *file, const char *path);
/* Sets "PATH:LINE: cause" and returns false. */
PRINTF_LIKE(4)
bool kubeconfig_refuse(const struct kubeconfig *file, const cJSON *where, struct error *error, const char *format, ...);
