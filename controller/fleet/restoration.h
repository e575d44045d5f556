/*
 * Fills a new fleet's tables from the caches, in steps that are bounded by their work.
 *
 * It takes the Pods as they were at its start, and each resource as it is when its turn comes. Nothing else may change
 * the bindings until it is complete, and no notice may be announced.
 */
#pragma once

#include "controller/fleet/parts.h"

struct restoration;

struct restoration *restoration_start(struct fleet_parts fleet);
/* The Pools must be in their table. Tells whether it is complete. */
bool restoration_step(struct restoration *restoration);
/* Takes NULL. */
void restoration_free(struct restoration *restoration);
