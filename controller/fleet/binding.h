/*
 * A binding: a key's claim on an instance. It exists from the moment that the leader means to write the claim until the
 * Pod no longer lists it, or has stopped or gone. While any binding of a key exists, the key is bound nowhere else
 * (G1).
 *
 * A binding is valid until listeners hear `binding_gone`.
 */
#pragma once

#include "api/resource.h"
#include "controller/fleet/instance.h"

/* A snapshot. It borrows from the binding. */
struct binding_status {
    struct claim claim; /* as the leader intends it */
    bool recorded;      /* the Pod shows it with this epoch, so the key may run there */
    bool touched;       /* something of the key may have reached the app */
    bool opening;       /* the claim is open and on its way to the Pod, so something may at any moment */
    bool unsettling;    /* the claim is unsettled, and the Pod does not show that yet */
    bool unbuilt;       /* its only `construct` has failed, so `close` has nothing to save */
    bool close_failed;
    bool parked;    /* it is unsettled and has been closed: only its claim is left */
    bool released;  /* its claim is being taken off the Pod */
    bool abandoned; /* its claim stays until the containers have stopped */
};

struct binding_status binding_status(const struct binding *binding);
struct instance *binding_instance(const struct binding *binding);
/* Its KeyedResource's `namespace/name`. */
const char *binding_resource_key(const struct binding *binding);
/* The key's next binding, or NULL. Only a late write of an old leader can give a key two. */
struct binding *binding_twin(const struct binding *binding);
/* Whether replacing its instance would cost no key its state, because no `construct` has succeeded there. */
bool binding_shares_with_nobody(const struct binding *binding);

/* Claims the same instance again with an epoch above `floor`, because its app has lost its memory. */
void binding_reclaim(struct binding *binding, int64_t floor);
/* Replaces a parked binding by a new one for this resource. The parked one is freed at once, and no listener is told.
 */
void binding_revive(struct binding *parked, const struct resource *resource);

/* The key is about to be called or served. Returns whether that is the first time for this binding. */
bool binding_touch(struct binding *binding);
/* Says that the `construct` which first touched it has failed, and whether it had started. */
void binding_note_unbuilt(struct binding *binding, bool started);
/* Says that a `construct` may still run. The key must then stay on this instance for as long as its app does. */
void binding_unsettle(struct binding *binding);
void binding_note_close_failure(struct binding *binding);

/* Takes the claim off the Pod, or parks it if it is unsettled. An instance with only parked claims is drained. */
void binding_close(struct binding *binding);
/* Takes the claim off the Pod, whatever may run there. */
void binding_release(struct binding *binding);
/* Leaves the claim until the containers have stopped, and drains the instance so that they do. */
void binding_abandon(struct binding *binding);

/* The rest is for the fleet's own modules. */

struct binding_table;

/* Its epochs begin above `last_epoch`. */
struct binding_table *binding_table_new(struct process *process, struct notifier *notifier, int64_t last_epoch);
/* Tells no listener. */
void binding_table_free(struct binding_table *table);
int64_t binding_table_last_epoch(const struct binding_table *table);
/* A key's first binding, or NULL. */
struct binding *binding_table_get(const struct binding_table *table, const char *resource_key);
/* A step of a walk over the keys that have a binding, as in base/map.h. */
bool binding_table_scan(const struct binding_table *table, struct map_scan *scan);
/* An instance's bindings, in the order of its claims. */
struct binding *binding_table_first_on(const struct binding_table *table, const struct instance *instance);
struct binding *binding_next_on_instance(const struct binding *binding);

void binding_table_claim(struct binding_table *table, struct instance *instance, const struct resource *resource);
/* Keeps the pool's later epochs above one that an object of it shows. Takes NULL for the pool. */
void binding_table_note_epoch(const struct binding_table *table, struct pool_state *state, int64_t epoch);
/* At the start of a term: believes a resource that says it is bound to this instance. */
void binding_table_restore(struct binding_table *table, struct instance *instance, const struct resource *resource);
/* At the start of a term: the last leader may have been in this binding's `construct`. */
void binding_restore_construct(struct binding *binding);
/* Brings an instance's bindings in line with its Pod. Call instance_refresh next. */
void binding_table_observe(struct binding_table *table, struct instance *instance);
/* Drops bindings that were released, and claims that can no longer be made. Only while no write is in flight. */
void binding_table_settle(struct binding_table *table, struct instance *instance);
void binding_table_drop(struct binding_table *table, const struct instance *instance);
/* Whether the Pod does not show what the leader intends for it. */
bool binding_needs_write(const struct binding *binding);
/* Posts `binding_drained`. */
void binding_note_drained(struct binding *binding);
