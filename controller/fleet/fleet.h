/*
 * The fleet: the leader's picture of every pool, instance and binding, kept current event by event.
 *
 * This header finds things. pool_state.h, instance.h and binding.h say what can be asked of each, and notifier.h says
 * when listeners hear of changes. Only the fleet changes its structs. Another module keeps its own state beside them,
 * by UID or by key, and drops it when it hears that the thing has gone.
 */
#pragma once

#include "controller/fleet/binding.h"

struct fleet;

/* The caches must be fresh. Its epochs begin above `last_epoch`. */
struct fleet *fleet_start(const struct runtime *runtime, int64_t last_epoch);
/*
 * Builds a part of the picture, and tells whether it is now whole and as current as the caches. The loop may run
 * between two calls. Until then the fleet decides nothing, and takes only fleet_last_epoch and fleet_stop.
 */
bool fleet_restore(struct fleet *fleet);
/* Every listener must have left. */
void fleet_stop(struct fleet *fleet);
int64_t fleet_last_epoch(const struct fleet *fleet);
void fleet_listen(struct fleet *fleet, struct fleet_listener *listener);

/* The install's Secret for sandboxes has changed, or what is known of it. */
void fleet_review_sandbox_pools(struct fleet *fleet);

/* NULL unless a Pool of this `namespace/name` exists and has decoded. */
struct pool_state *fleet_pool(const struct fleet *fleet, const char *pool_key);
/* By its Pod's UID, or NULL. Takes NULL. */
struct instance *fleet_instance(const struct fleet *fleet, const char *uid);
/* The first binding for a resource's `namespace/name`, or NULL. */
struct binding *fleet_binding(const struct fleet *fleet, const char *resource_key);
/* A step of a walk over the keys that have a binding, as in base/map.h. */
bool fleet_scan_bindings(const struct fleet *fleet, struct map_scan *scan);
/* Whether cordons can be seen. It stays pending until a Pool has asked for that. */
enum cache_access fleet_node_access(const struct fleet *fleet);
/* For a binding on a leaving instance: whether a gateway may have a request, socket or stream of it open. */
bool fleet_binding_in_use(const struct fleet *fleet, const struct binding *binding);

/* Binds a key that has no binding to an instance with room, with a new epoch. */
void fleet_claim(struct fleet *fleet, struct instance *instance, const struct resource *resource);
/* How a `construct` or a Task has ended there. `failed_on` is the UID of the pod of its last try, or NULL. */
void fleet_note_success(struct fleet *fleet, struct instance *instance, const char *failed_on);
void fleet_note_failure(struct fleet *fleet, struct instance *instance, bool first_try);
