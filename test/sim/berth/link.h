/* What the links from one process of Berth to the API server have in common. */
#pragma once

#include "test/sim/cluster/cluster.h"
#include "test/sim/history/traffic.h"

struct link_options {
    struct world *world;
    struct history *history;
    struct traffic *traffic;
    struct cluster *cluster;
    duration write_latency; /* the usual one */
    bool batch_activity;    /* of a gateway */

    struct host *host;
    bool is_controller;
    /* Must halt the host, and may not free anything yet. */
    void (*crash)(void *context);
    void *context;
};
