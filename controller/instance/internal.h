/* What the files of the fleet share with each other. */
#pragma once

#include "controller/instance/binding.h"
#include "controller/reconciler.h"

struct fleet {
    struct term *term;
    struct map groups, groups_by_name; /* by UID; and those whose Pool exists, by namespace/name */
    struct map instances;              /* by UID */
    struct map bindings;               /* by their resource's namespace/name */
    struct list draining;
    struct list listeners;
    struct informer_subscription pools, pods;
    struct reconciler *reconciler;
    struct gateways *gateways;
};

#define fleet_notify(fleet, event, subject) \
    list_for_each(listener, &(fleet)->listeners, struct fleet_listener, node) \
    listener->event ? listener->event(listener->context, subject) : (void)0

void group_on_pool(void *context, const void *before, const void *after);
/* Notes that the current revision has had a ready instance. */
void group_prove(struct group *group);
/* Frees it if its Pool and its instances are all gone. */
void group_collect(struct group *group);
void group_free(struct group *group);

void instance_on_pod(void *context, const void *before, const void *after);
/* Files it under what it now is, tells listeners, and has it reconciled. */
void instance_refresh(struct instance *instance);
void instance_forget(struct instance *instance);
int instance_tenants(const struct instance *instance);
int instance_capacity(const struct instance *instance);

/* Brings an instance's bindings in line with its Pod. */
void bindings_observe(struct instance *instance);
/* Drops bindings that were released, and claims that can no longer be made. Only while no write is in flight. */
void bindings_settle(struct instance *instance);
void bindings_notify(struct instance *instance);
void bindings_drop(struct instance *instance);

void instance_reconcile(void *context, const char *uid, struct work *work);
void instance_io_free(struct instance *instance);
