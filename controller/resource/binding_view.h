/* What the fleet knows of a key's binding, in the form that resource_decide takes. */
#pragma once

#include "controller/fleet/fleet.h"
#include "controller/resource/decide.h"

/* Sets all but `ending` and `has_alternative`. `task_runs` says that a Task runs on the key. */
struct binding_view binding_view_of(const struct fleet *fleet, const struct binding *binding, bool task_runs);
/* Whether a key of this pool can have the place of its parked binding again. */
bool binding_is_revivable(const struct binding *parked, const struct pool_state *state);
