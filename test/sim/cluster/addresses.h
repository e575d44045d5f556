/* Hands out pods' addresses. While the fault REUSED_ADDRESS is on, the one that was freed last goes first. */
#pragma once

#include "test/sim/core/world.h"

struct addresses;

struct addresses *addresses_new(struct world *world);
const char *addresses_take(struct addresses *addresses);
void addresses_give_back(struct addresses *addresses, const char *ip);
