/* What the files of the fleet share with each other. */
#pragma once

#include "controller/fleet/binding.h"
#include "controller/runtime/reconciler.h"

struct fleet {
    const struct runtime *runtime;
    int64_t last_epoch;
    struct map groups, groups_by_name; /* by UID; and those whose Pool exists, by namespace/name */
    struct map instances;              /* by UID */
    struct map bindings;               /* by their resource's namespace/name */
    struct list draining;              /* and terminating with keys */
    struct list strays;                /* instances without a group */
    struct list listeners;
    struct informer_subscription pools, pods;
    struct reconciler *reconciler;
    struct gateways *gateways;
    struct optional_cache *nodes;
};

#define fleet_notify(fleet, event, subject) \
    list_for_each(listener, &(fleet)->listeners, struct fleet_listener, node) \
    listener->event ? listener->event(listener->context, subject) : (void)0

void group_on_pool(void *context, const void *before, const void *after);
/* Takes in a Pool. A new term does that also for one that is being deleted, so that its keys get their `close`. */
void group_restore(struct fleet *fleet, const struct pool *pool);
/* Notes that the current revision has had a ready instance. */
void group_prove(struct group *group);
/* Frees it if its Pool and its instances are all gone. */
void group_collect(struct group *group);
void group_free(struct group *group);

void instance_on_pod(void *context, const void *before, const void *after);
/* Files it under what it now is, tells listeners, and has it reconciled. */
void instance_refresh(struct instance *instance);
/* Looks again at the labelled pods without an owner that name this Pool. */
void instances_review_strays(struct group *group);
void instance_forget(struct instance *instance);
int instance_tenants(const struct instance *instance);
int instance_capacity(const struct instance *instance);

/* A gateway cannot use it, although it can use others. */
void instance_note_unreachable(struct instance *instance);
/* How the last write to its Pod ended: NULL, or why it was refused. */
void instance_note_write(struct instance *instance, const char *refusal);
/* It has ended, or will be replaced, through no work's fault. The cause is for a pod that shows none itself. */
void instance_note_end(struct instance *instance, const char *reason, const char *message);
/* It has shown that its template works. */
void instance_note_started(struct instance *instance);
bool instance_has_started(const struct instance *instance);
/* Brings `resting` and `doubted` up to date, and returns whether that changed them. */
bool failures_update(struct instance *instance);
/* From its reconcile: acts on the time that has passed, and sets a timer. */
void failures_review(struct instance *instance);
/* For a pod that was ready before this term. */
void failures_inherit(struct instance *instance);

void nodes_watch(struct fleet *fleet);
/* What its ledger's `cordoned_since` should be. */
instant nodes_cordoned_since(const struct instance *instance);

/* Brings an instance's bindings in line with its Pod. */
void bindings_observe(struct instance *instance);
/* Drops bindings that were released, and claims that can no longer be made. Only while no write is in flight. */
void bindings_settle(struct instance *instance);
void bindings_notify(struct instance *instance);
void bindings_drop(struct instance *instance);

void instance_reconcile(void *context, const char *uid, struct work *work);
void instance_io_free(struct instance *instance);
