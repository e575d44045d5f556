/* What lists and watches have in common: which objects they read, and the form in which each arrives. */
#pragma once

#include "kube/client.h"

struct kube_collection {
    struct kube_client *client;
    const struct object_type *type;
    const char *namespace; /* NULL for all */
    const char *selectors; /* escaped query parameters, each after a "&" */
    bool busy;             /* as in kube_streaming */
};

/* One object, without its managedFields. Valid during the callback. */
struct kube_item {
    const cJSON *json;
    bool pruned; /* it lost a part that was nested too deeply */
};

/* An item that was pruned becomes a stub. NULL if it has no name. The caller holds the one reference. */
struct object *kube_item_decode(struct kube_item item, const struct object_type *type);
