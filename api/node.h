/* Berth's view of a Node. */
#pragma once

#include "base/object.h"

struct node {
    struct object object;
    bool cordoned;       /* or tainted for removal by an autoscaler */
    instant cordoned_at; /* by a taint's time; 0 if none has one */
};

extern const struct object_type node_type;
