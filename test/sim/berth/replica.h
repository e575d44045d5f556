/* One replica of Berth's Deployments: the shipped controller or gateway, started again whenever it has ended. */
#pragma once

#include "test/sim/berth/link.h"

struct replica;

/* Of the options, it fills in the host and what follows it. */
struct replica *replica_start(struct link_options options, struct lan *lan, bool is_controller, int number,
                              duration skew);
/* For good, and checks that nothing is left open. */
void replica_end(struct replica *replica);

const char *replica_name(const struct replica *replica);
/* NULL while it is down. */
struct host *replica_host(const struct replica *replica);
/* A gateway's address if a Service would send to it now, or else NULL. */
const union address *replica_endpoint(const struct replica *replica);

/* These do nothing while it is down, and record their own faults. */
void replica_crash(struct replica *replica);
void replica_terminate(struct replica *replica);
void replica_freeze(struct replica *replica, duration length);
void replica_disturb_watches(struct replica *replica);

/* G8: when all work has ended, it holds no socket but its listener, no exec, and no call but its watches. */
void replica_check_rest(const struct replica *replica);
