/* What all simulated users share. */
#pragma once

#include "test/sim/history/history.h"
#include "test/sim/net/tcp.h"

struct gateway_choice {
    const char *name;
    const union address *address; /* NULL if no gateway is ready */
};

struct users {
    struct world *world;
    struct records *records;
    struct interface *interface;
    /* The Service in front of the gateways. */
    struct gateway_choice (*choose_gateway)(void *context);
    void *context;
    instant until; /* when they go home */
    int last_id;   /* of a script */
};
