/*
 * A key's claim on an instance. It exists from the moment that the leader means to write it until the Pod no longer
 * lists it, or has stopped or gone. While any binding of a key exists, the key is bound nowhere else (G1).
 */
#pragma once

#include "api/resource.h"
#include "controller/fleet/fleet.h"

struct binding {
    struct map_node node; /* `node.key` is its resource's namespace/name */
    struct list_node instance_node;
    struct binding *twin; /* another of the same key, which only a late write of an old leader can make */
    struct instance *instance;
    struct close_call *close_call; /* the closer's */
    const char *key, *resource_uid;
    char *containers; /* as in its claim */
    int64_t epoch;
    instant ending_since; /* wall; set once it is being closed */
    int restarts;
    bool listed : 1;      /* the Pod lists the key */
    bool recorded : 1;    /* with this epoch, so the key may run there */
    bool established : 1; /* it has been recorded, with some epoch */
    bool untouched : 1;   /* this leader made it, and nothing of the key has reached the app */
    bool unsettled : 1; /* a `construct` may still be running, so the key must stay here for as long as this app runs */
    bool shown_unsettled : 1;
    bool parked : 1;  /* it is unsettled and has been closed: only its claim is left */
    bool unbuilt : 1; /* its only `construct` has failed, so `close` has nothing to save */
    bool close_tried : 1, close_failed : 1, released : 1, abandoned : 1;
    char text[];
};

/* The first binding for a resource's `namespace/name`, or NULL. */
struct binding *fleet_binding(const struct fleet *fleet, const char *resource_key);
/* Tells listeners of every binding, as if each had changed. */
void fleet_announce_bindings(struct fleet *fleet);
/* Claims group_pick's instance for a resource, with a new epoch. */
void binding_claim(struct instance *instance, const struct resource *resource);
/* Claims the same instance again with an epoch above `floor`, because its app has lost its memory. */
void binding_reclaim(struct binding *binding, int64_t floor);
/* At the start of a term, for a claim whose resource has gone: nothing says whether its `construct` had ended. */
void binding_restore_orphans(struct fleet *fleet);
/* At the start of a term: believes a resource that says it is bound until its Pod is known to be gone. */
void binding_restore(struct fleet *fleet, const struct resource *resource);
/* What has become of the app since the claim. */
enum app_change binding_app_change(const struct binding *binding);
/* Notes that a `construct` went unanswered. Go on only when `shown_unsettled` says that the Pod records that. */
void binding_unsettle(struct binding *binding);
void binding_note_close_failure(struct binding *binding);
/* Whether replacing its instance would cost no key its state, because no `construct` has succeeded there. */
bool binding_shares_with_nobody(const struct binding *binding);
/* Takes the claim off the Pod, or parks it if it is unsettled. An instance with only parked claims is retired. */
void binding_close(struct binding *binding);
/* Replaces a parked binding, which is freed, by a new one for this resource on the same instance. */
void binding_revive(struct binding *parked, const struct resource *resource);
/* Takes the claim off the Pod, whatever may run there. */
void binding_release(struct binding *binding);
/* On an instance that is leaving: whether a gateway may have a request, socket or stream of this binding open. */
bool binding_in_use(const struct binding *binding);
/* Leaves the claim until the containers have stopped, and retires the instance so that they do. */
void binding_abandon(struct binding *binding);
