/*
 * The launcher puts this before each of the container's variables, so that none of them steers the agent's loader or
 * its libraries. Commands get them back without it.
 */
#pragma once

#define HELD_VARIABLE_PREFIX "BERTH_HELD_"
