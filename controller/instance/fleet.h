/*
 * The leader's picture of every pool and instance, kept current event by event, and its intentions for them.
 *
 * Callers say what an instance should hold. The fleet writes that into the Pod, in batches and conditionally, and it
 * counts only once the Pod shows it. Pointers to groups and instances are valid until listeners hear that they are
 * gone.
 */
#pragma once

#include "api/pod.h"
#include "controller/term.h"

/* Every instance is in exactly one of these, which decides what it counts toward. */
enum standing {
    STANDING_STARTING, /* free, and not ready */
    STANDING_FREE,
    STANDING_BUSY,
    STANDING_DRAINING,
    STANDING_LEAVING, /* terminating, stopped or missing */
    STANDING_COUNT,
};

enum age { AGE_CURRENT, AGE_OLD, AGE_COUNT }; /* of a revision */

enum demand_kind { DEMAND_TASKS, DEMAND_CYCLES, DEMAND_COUNT };

/* One Pool and its instances. It outlives a deleted Pool for as long as instances remain. */
struct group {
    struct map_node node;
    struct fleet *fleet;
    const struct pool *pool; /* the last version that decoded; NULL if none has */
    bool deleted;
    struct list instances[AGE_COUNT][STANDING_COUNT];
    struct list serving; /* ready and not draining, in a stable order; linked by `serving_node` */

    /* The rest is the fleet's and the pool reconciler's own. */
    char *uid, *key;
    struct heap open;     /* instances with room, the fullest first */
    struct list troubled; /* instances with a problem */
    struct list waiting_keys;
    int tenants[AGE_COUNT], room[AGE_COUNT]; /* of busy instances */
    int demand[DEMAND_COUNT];
    bool proven; /* an instance of the current revision has been ready */
    instant worked_at, claimed_at;
    struct group_history {
        unsigned first_claims; /* instances that stopped being free */
        duration start_time;   /* smoothed, from creation to ready */
        unsigned failures;     /* pods in a row that ended by themselves */
        instant failed_at;
        struct problem failure;
    } history;
};

struct instance {
    struct map_node node;
    struct fleet *fleet;
    const struct pod *pod;
    struct group *group; /* NULL for a labelled pod whose owner is unknown */
    struct list_node serving_node;
    void *task_state; /* the Task reconciler's, to be freed when the instance goes */

    /* The rest is the fleet's own. */
    char *uid;
    struct list_node standing_node, troubled_node;
    struct heap_node open_node;
    struct list bindings;
    size_t claims_size;
    int task_slots, pins;
    int counted_tenants, counted_room;
    enum age age;
    enum standing standing;
    instant seen_at, probed;
    char *drain_version;
    struct probe *probe;
    bool used, retiring, discarding, missing, overloaded, was_ready, failure_counted;
};

/* NULL unless a Pool of this `namespace/name` exists and has decoded. */
struct group *fleet_group(const struct fleet *fleet, const char *pool_key);
struct instance *fleet_instance(const struct fleet *fleet, const char *pod_uid);

/*
 * Listeners are called in the middle of the fleet's own bookkeeping: they note things and enqueue keys, and call back
 * into the fleet only to read. Any of the functions may be NULL.
 */
struct fleet_listener {
    struct list_node node;
    void *context;
    /* Its Pod, its standing or its room has changed. Also called for a new one. */
    void (*instance_changed)(void *context, struct instance *instance);
    /* Confirmed by the API server. It is freed next, whatever pins or slots it has. */
    void (*instance_gone)(void *context, struct instance *instance);
    /* The Pool came, changed its spec or was deleted, or what it needs has changed. */
    void (*group_changed)(void *context, struct group *group);
    /* Its demand or the counts of its instances have changed. */
    void (*group_stirred)(void *context, struct group *group);
    void (*group_gone)(void *context, struct group *group);
};

void fleet_listen(struct fleet *fleet, struct fleet_listener *listener);
void fleet_unlisten(struct fleet_listener *listener);

/* The fullest ready instance with room for another key or task slot, or NULL. O(1). */
struct instance *group_pick(const struct group *group);
/* DEMAND_TASKS: waiting Tasks that no wanted slot covers. DEMAND_CYCLES: running jobs that need one instance up. */
void group_set_demand(struct group *group, enum demand_kind kind, int count);
/* Restarts `scaleToZeroAfter`. Cheap. */
void group_note_work(struct group *group);

/* Ready, not draining, and not an old revision that has been superseded. Says nothing about room or `reuse`. */
bool instance_takes_work(const struct instance *instance);
/*
 * In a pool without keys: how many task slots it should have. A term begins with what the Pod records. Raise it only
 * for group_pick's instance. Without `reuse`, an instance whose slots go back to 0 is spent and is removed.
 */
void instance_set_slots(struct instance *instance, int count);
/* How many of those the Pod records, and so may be used. */
int instance_granted_slots(const struct instance *instance);
/* A pinned instance may drain but is not deleted. For calls in flight that hold no slot. */
void instance_pin(struct instance *instance);
void instance_unpin(struct instance *instance);
/* Drains it: it takes no new work, its keys are closed, and it is deleted once empty or at `drainTimeout`. */
void instance_retire(struct instance *instance);
/* Drains it and deletes it without waiting, for when only that can stop what runs there. */
void instance_discard(struct instance *instance);

void fleet_start(struct term *term);
void fleet_stop(struct term *term);
