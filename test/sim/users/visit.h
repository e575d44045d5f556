/* One request through a gateway, on a connection of its own. Its answer is judged. */
#pragma once

#include "test/sim/users/pools.h"

enum visit_kind { VISIT_GET, VISIT_POST, VISIT_STREAM, VISIT_SOCKET };

struct visit_plan {
    const struct pool_plan *pool;
    const char *key; /* or NULL */
    enum visit_kind kind;
    duration takes;
    duration patience; /* after which the user leaves; 0 for never */
    /* Runs once, from the loop. May be NULL. */
    void (*done)(void *context, bool served);
    void *context;
};

void visit(struct users *users, struct visit_plan plan);
