/*
 * The waits on one store, as freshness.h offers them. Serving one costs O(log n), however many there are.
 *
 * A wait sends no request itself. One that needs the progress requester's help is in one of these states:
 *
 *     unprobed    it needs a LIST that begins after its arrival
 *     own write   the same, but the watch is expected to serve it first
 *     probing     that LIST is under way
 *     behind      it knows its target version, and the store has not reached it
 */
#pragma once

#include "informer/store.h"

struct waiters;
struct freshness_wait;

typedef void freshness_callback(void *context, const char *failure);

/* `demand_changed` runs when a state gets its first wait or loses its last. It must not call back into the waiters. */
struct waiters *waiters_new(struct process *process, struct store *store, const struct object_type *type,
                            void (*demand_changed)(void *context), void *context);
/* Every wait must have ended. */
void waiters_free(struct waiters *waiters);

struct freshness_wait *waiters_add_now(struct waiters *waiters, duration deadline, freshness_callback *callback,
                                       void *context);
struct freshness_wait *waiters_add_version(struct waiters *waiters, const char *version, duration deadline,
                                           freshness_callback *callback, void *context);
struct freshness_wait *waiters_add_change(struct waiters *waiters, const struct object *stale, duration deadline,
                                          freshness_callback *callback, void *context);
void waiters_remove(struct freshness_wait *wait);

/* Serves the waits whose target the store has reached. */
void waiters_note_version(struct waiters *waiters);

/* When the oldest wait of each state began, on the monotonic clock, or 0 if the state has none. */
struct waiters_demand {
    instant unprobed_since, own_write_since, probing_since, behind_since;
    instant unserved_since; /* as `behind_since`, but counting waits that ran out since one was last served */
};

struct waiters_demand waiters_demand(const struct waiters *waiters);
/* A LIST begins. Its version will do for every wait so far, and for none that comes later. */
void waiters_begin_probe(struct waiters *waiters);
/* Gives those waits their target. With NULL they need another LIST. */
void waiters_end_probe(struct waiters *waiters, const char *version);
