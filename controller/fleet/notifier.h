/*
 * Tells the fleet's listeners what has changed, once the change is complete.
 *
 * Listeners never run inside a call that another module makes into the fleet. They run when the fleet has taken in an
 * event from the API server, and otherwise soon, from the loop. Several changes of one thing may be told as one.
 *
 * A listener may call any function of the fleet but binding_revive. What has gone is told before any other module runs,
 * and is freed right after.
 */
#pragma once

#include "base/process.h"

struct binding;
struct instance;
struct notifier;
struct pool_state;

/* Embedded in its owner. Any of the functions may be NULL. */
struct fleet_listener {
    struct list_node node;
    void *context;

    /* The Pool was created or deleted, or its spec has changed. */
    void (*pool_changed)(void *context, struct pool_state *state);
    /* Its demand, its traffic, or the number or the room of its instances may have changed. */
    void (*pool_counts_changed)(void *context, struct pool_state *state);
    void (*pool_obstacle_changed)(void *context, struct pool_state *state);
    /* The Pool and all its instances have gone. */
    void (*pool_gone)(void *context, struct pool_state *state);

    /* It is new, or anything about it may have changed. */
    void (*instance_changed)(void *context, struct instance *instance);
    /* A change that matters to its keys, such as readiness, a restart or a drain. */
    void (*instance_health_changed)(void *context, struct instance *instance);
    /* Its Pod has gone or has left its Pool, whatever pins or slots it has. `former` may be NULL. */
    void (*instance_gone)(void *context, struct instance *instance, struct pool_state *former);

    /* The Pod has come to show it, it was parked, its `close` has failed, or its instance's health has changed. */
    void (*binding_changed)(void *context, struct binding *binding);
    /* Its instance is leaving, and no gateway has a request of it open any more. */
    void (*binding_drained)(void *context, struct binding *binding);
    void (*binding_gone)(void *context, struct binding *binding);
};

/* Takes a zeroed listener too. */
void fleet_unlisten(struct fleet_listener *listener);

/* The rest is for the fleet's own modules. */

/* Embedded in a thing that can change. `announce` tells the listeners, with notifier_tell. */
struct notice {
    struct list_node node;
    void (*announce)(struct notice *notice);
};

struct notifier *notifier_new(struct process *process);
void notifier_free(struct notifier *notifier);
void notifier_listen(struct notifier *notifier, struct fleet_listener *listener);
/* Does nothing to a notice that is posted already. */
void notifier_post(struct notifier *notifier, struct notice *notice);
void notice_withdraw(struct notice *notice);
/* While it is held, nothing is announced. Flush it afterwards. */
void notifier_hold(struct notifier *notifier, bool held);
/* Announces all that is posted now. Only for the fleet's own event handlers and reconciles. */
void notifier_flush(struct notifier *notifier);
const struct list *notifier_listeners(const struct notifier *notifier);

#define notifier_tell(notifier, event, ...) \
    list_for_each(listener, notifier_listeners(notifier), struct fleet_listener, node) \
    listener->event ? listener->event(listener->context, __VA_ARGS__) : (void)0
