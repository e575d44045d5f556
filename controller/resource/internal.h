/* What the files of the resource reconciler share with each other. */
#pragma once

#include "controller/resource/closer.h"
#include "controller/resource/decide.h"
#include "controller/runtime/reconciler.h"

struct resources {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct handler_client *handlers;
    struct reconciler *reconciler;
    struct reconciler *placer; /* by pool */
    struct closer *closer;
    struct map states;
    struct informer_index *by_pool;
    struct informer_subscription resource_events, pool_events;
    struct fleet_listener listener;
    bool flushing;
};

/* What is known of a key beyond the API. Most keys, most of the time, have none. */
struct key_state {
    struct map_node node; /* by its resource's namespace/name */
    struct resources *resources;
    struct list_node queue_node; /* in its group's waiting keys */

    struct list holds;
    char *pool_key, *key; /* of the holds */
    instant held_until;
    int running;     /* of the holds: those of a Task that has started */
    char *failed_on; /* the UID of the pod where its last `construct` failed */

    bool closing; /* a write that ends its binding is in flight */

    /* A handler call or a wait that will end `work`. */
    struct work *work;
    struct call *call;
    struct kube_call *fetch; /* of a large payload, before the call */
    struct binding *called;  /* while `call` or `fetch` is set */
    int64_t call_epoch;
    bool constructing, by_http, first_try, was_untouched;

    enum answer constructed, idle_check; /* for `call_epoch` */
    char *construct_failure;
    bool pool_gone, pool_fresh, pool_deleted;
    char text[];
};

struct key_state *key_state_find(const struct resources *resources, const char *key);
struct key_state *key_state_get(struct resources *resources, const char *key);
/* Frees it if nothing in it matters any more. Takes NULL. */
void key_state_collect(struct key_state *state);
void key_state_free(struct key_state *state);

void resource_reconcile(void *context, const char *key, struct work *work);
void resource_announce(const struct runtime *runtime, const struct resource *before, const struct resource *after);
/* The binding that a resource holds, as opposed to those that are left over from earlier ones; or NULL. */
struct binding *resource_binding(const struct fleet *fleet, const struct resource *resource);

/* Call the binding's handler, keep the answer in the state, and then run the key again. */
void key_call_construct(struct key_state *state, struct binding *binding, const struct resource_view *view,
                        struct work *work);
void key_call_idle_check(struct key_state *state, struct binding *binding, const struct resource_view *view,
                         struct work *work);
/* Stops a call to a binding that has gone. */
void key_call_interrupt(struct key_state *state, const struct binding *binding);

void placer_enqueue(struct key_state *state, struct group *group);
void placer_dequeue(struct key_state *state);
void placer_reconcile(void *context, const char *pool_key, struct work *work);

void key_holds_notify(const struct key_state *state);
