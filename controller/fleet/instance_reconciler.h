/*
 * Makes each Pod show what the leader intends for it, probes it while it starts, and deletes it when its time has come.
 * For the fleet's own modules. It hears of instances as any other listener does.
 */
#pragma once

#include "controller/fleet/gateway_reports.h"

struct instance_reconciler;

struct instance_reconciler *instance_reconciler_start(struct fleet_parts fleet, const struct gateway_reports *reports);
void instance_reconciler_stop(struct instance_reconciler *owner);
