/*
 * A volume per key (G11). This module makes, labels and deletes PersistentVolumeClaims, and makes the pods of keys that
 * have one. The resource reconciler asks it how a key stands, and tells it when a key has room for its pod.
 */
#pragma once

#include "controller/fleet/fleet.h"
#include "controller/runtime/reconciler.h"
#include "controller/volume/active_keys.h"
#include "controller/volume/decide.h"

struct pools;
struct volumes;

struct volumes *volumes_start(const struct runtime *runtime, struct fleet *fleet, const struct pools *pools);
/* Every hold must have been released. */
void volumes_stop(struct volumes *volumes);
/* Call it before the loop next runs. A resource's key is put into `resources` when volumes_judge may say otherwise. */
void volumes_report_to(struct volumes *volumes, struct reconciler *resources);
/* Whether a pod create is still in flight. */
bool volumes_creating(const struct volumes *volumes);
/* Whether a create of this KeyedResource's pod has been sent and may still commit. It is enqueued when that ends. */
bool volumes_may_create_pod(const struct volumes *volumes, const char *resource);

/* `binding` is the one that the resource holds, or NULL. */
struct key_volume volumes_judge(const struct volumes *volumes, const struct resource *resource,
                                const struct binding *binding);
/* Says whether the key's pool has room for its pod, which is then made. */
void volumes_grant(struct volumes *volumes, const struct resource *resource, bool granted);
/* Deletes the volume of a sandbox that has ended, right after volumes_judge has called it disposable. Ends the work. */
void volumes_discard(struct volumes *volumes, const struct resource *resource, struct work *work);
/* Looks at every key again, because something else that its pod needs has changed. */
void volumes_review(struct volumes *volumes);
/* Keeps a key's volume from expiring until active_key_release. NULL in a pool without volumes. */
struct active_key *volumes_hold(struct volumes *volumes, const struct pool *pool, const char *key);
