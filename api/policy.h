/* The NetworkPolicy and the PodDisruptionBudget that Berth manages for a Pool. */
#pragma once

#include "base/object.h"

struct policy {
    struct object object;
    char *pool_key;  /* namespace/name, from the label */
    char *owner_uid; /* of the Pool that owns it, or NULL */
    char *spec;      /* JSON */
};

extern const struct object_type policy_type, budget_type;
