/* Tells users of a key's changes of phase: in metrics, the log and Events. */
#pragma once

#include "api/resource.h"
#include "controller/runtime/runtime.h"

/* Call it with each change that the cache shows, so that a change is told once however often its write was tried. */
void transitions_announce(const struct runtime *runtime, const struct resource *before, const struct resource *after);
