/* A template's own postStart hook, read from a Kubernetes LifecycleHandler. */
#pragma once

#include "base/error.h"
#include "base/json.h"

enum hook_kind { HOOK_NONE, HOOK_EXEC, HOOK_SLEEP, HOOK_HTTP };

/* A zeroed one does nothing. */
struct hook {
    enum hook_kind kind;
    cJSON *json;          /* holds the texts below */
    const char **command; /* ends with NULL */
    int64_t seconds;
    const char *host; /* NULL for the pod itself */
    int port;
    struct buffer request; /* as it is sent */
};

#define AUTO_HOOK CLEANUP(hook_free)

/* Takes a zeroed hook, which must be freed also if this fails. */
bool hook_parse(struct slice text, struct hook *hook, struct error *error);
void hook_free(struct hook *hook);
