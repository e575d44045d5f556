/* Reads the gateways' reports: their load goes to the fleet's groups and instances, and drains wait for them. */
#pragma once

#include "controller/instance/fleet.h"

struct gateways;

struct gateways *gateways_start(struct fleet *fleet);
void gateways_free(struct gateways *gateways);
/* Gives a new group the load that was reported before its Pool was seen. */
void gateways_add_group(struct gateways *gateways, struct group *group);
/* Whether no gateway can have, or start, a request on an instance that was draining by this version of its Pod. */
bool gateways_let_go(const struct gateways *gateways, const struct instance *instance, const char *drain_version);
