/*
 * Reads the gateways' reports. Their load goes to the pools and instances, and drains wait for them. The report of a
 * gateway that has gone silent is deleted. For the fleet's own modules.
 */
#pragma once

#include "controller/fleet/parts.h"

struct gateway_reports;

struct gateway_reports *gateway_reports_start(struct fleet_parts fleet);
void gateway_reports_stop(struct gateway_reports *reports);
/* Gives a new pool the load that was reported before its Pool was seen. */
void gateway_reports_add_pool(const struct gateway_reports *reports, struct pool_state *state);
/* For a leaving instance that has a Pool: whether no gateway has a request open there, or can start one. */
bool gateway_reports_let_go(const struct gateway_reports *reports, const struct instance *instance);
/* For a binding on a leaving instance: whether a gateway may have a request, socket or stream of it open. */
bool gateway_reports_use(const struct gateway_reports *reports, const struct binding *binding);
