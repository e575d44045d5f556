/* Reads the gateways' reports: their load goes to the fleet's groups and instances, and drains wait for them. */
#pragma once

#include "controller/fleet/fleet.h"

struct gateways;

struct gateways *gateways_start(struct fleet *fleet);
void gateways_free(struct gateways *gateways);
/* Gives a new group the load that was reported before its Pool was seen. */
void gateways_add_group(struct gateways *gateways, struct group *group);
/* Whether no gateway can have, or start, a request on a leaving instance: for the binding with this epoch, or for 0
 * any. */
bool gateways_let_go(const struct gateways *gateways, const struct instance *instance, int64_t epoch);
