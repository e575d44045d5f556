/*
 * The leader's picture of every pool and instance, kept current event by event, and its intentions for them.
 *
 * Callers say what an instance should hold. The fleet writes that into the Pod, in batches and conditionally, and it
 * counts only once the Pod shows it. Pointers to groups and instances are valid until listeners hear that they are
 * gone.
 */
#pragma once

#include "api/pod.h"
#include "api/report.h"
#include "controller/fleet/reliability.h"
#include "controller/runtime/optional_cache.h"

/* Every instance is in exactly one of these, which decides what it counts toward. */
enum standing {
    STANDING_STARTING, /* free, and not ready */
    STANDING_FREE,
    STANDING_BUSY,
    STANDING_DRAINING,
    STANDING_LEAVING, /* terminating, stopped or missing */
    STANDING_COUNT,
};

enum rank { RANK_FIRST, RANK_USUAL, RANK_LAST }; /* in which instances with room are picked */

enum age { AGE_CURRENT, AGE_OLD, AGE_COUNT }; /* of a revision */

enum demand_kind { DEMAND_TASKS, DEMAND_CYCLES, DEMAND_COUNT };

/* What the live gateways report for a pool. */
struct group_traffic {
    int in_flight, held;
    struct request_totals unread; /* since the pool reconciler last took them */
};

struct start_history {
    unsigned failures; /* starts that failed, in a row */
    instant failed_at; /* monotonic */
    struct cause *failure;
};

/* What has happened to a pool's instances. The pool reconciler resets the counts as it uses them. */
struct group_history {
    unsigned taken;      /* free instances that became busy */
    unsigned readied;    /* instances of the current revision that became ready */
    duration start_time; /* smoothed, from creation to ready */
    struct start_history starts[AGE_COUNT];
};

/* One Pool and its instances. It outlives a deleted Pool for as long as instances remain. */
struct group {
    struct map_node node;
    struct fleet *fleet;
    const struct pool *pool; /* the last version that decoded; NULL if none has */
    bool deleted;
    struct list instances[AGE_COUNT][STANDING_COUNT];
    struct list serving; /* ready and not draining, in a stable order; linked by `serving_node` */

    /* The rest is for the fleet, the pool reconciler and the resource reconciler. */
    struct map_node name_node;
    char *uid, *key;
    size_t instance_count;
    struct heap open;       /* instances with room, the fullest first */
    struct heap reserve;    /* the same, of busy instances whose revision has been superseded */
    struct list troubled;   /* instances with a problem */
    struct list doubted;    /* instances on which the same work keeps failing */
    struct list evacuating; /* free instances that serve requests on a cordoned node */
    struct list waiting_keys;
    struct cause *obstacle; /* why keys have to wait */
    int room;               /* on busy instances */
    int closed_room;        /* on busy instances that will take no new work again */
    bool overflowing;       /* it cannot grow, so waiting keys may use the reserve */
    struct outcome_counts outcomes;
    int64_t last_epoch;       /* the highest that its objects have shown */
    instant idle_grace_until; /* wall; no key is idle before this, because idleTimeout was lowered */
    int demand[DEMAND_COUNT];
    char ready_revision[REVISION_SIZE]; /* the last that was current and had a ready instance */
    instant worked_at, claimed_at;      /* monotonic */
    struct group_traffic traffic;
    struct group_history history;
    struct sizing *sizing; /* the pool reconciler's */
};

struct instance {
    struct map_node node;
    struct fleet *fleet;
    const struct pod *pod;
    struct group *group; /* NULL for a labelled pod whose owner is unknown */
    struct list_node serving_node;
    void *task_state; /* the Task reconciler's, to be freed when the instance goes */

    /* The rest is the fleet's own. */
    struct list_node standing_node, troubled_node, doubted_node, evacuating_node, draining_node, stray_node;
    struct heap_node open_node;
    struct heap *heap; /* that has `open_node`, or NULL */
    struct list bindings;
    struct instance_io *io; /* while it is probed, drained or looked for */
    struct work *writing;   /* the reconcile that waits for a write of its ledger */
    char *leaving_version;  /* the first of its Pod that was seen draining or terminating */
    char *refusal;          /* of the last write to its Pod */
    struct reliability reliability;
    instant seen_at, ready_at, unready_since, failed_at, refused_until; /* monotonic */
    instant probed, cordoned_since;                                     /* as in the ledger */
    size_t claims_size;
    int task_slots, slots_sent, pins, in_flight;
    int parked; /* of its bindings */
    int counted_room, counted_closed_room;
    unsigned refusals;
    enum age age;
    enum standing standing;
    enum rank rank;
    bool used, retiring, discarding, missing, was_ready, app_stopped, gateways_listed;
    bool resting, doubted, failing;
    char uid[];
};

struct binding;

/* NULL unless a Pool of this `namespace/name` exists and has decoded. */
struct group *fleet_group(const struct fleet *fleet, const char *pool_key);
void fleet_each_group(const struct fleet *fleet, void (*visit)(void *context, struct group *group), void *context);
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
    void (*obstacle_changed)(void *context, struct group *group);
    void (*group_gone)(void *context, struct group *group);
    /* The Pod has come to show it, or its instance's health has changed. */
    void (*binding_changed)(void *context, struct binding *binding);
    void (*binding_gone)(void *context, struct binding *binding);
};

void fleet_listen(struct fleet *fleet, struct fleet_listener *listener);
void fleet_unlisten(struct fleet_listener *listener);

/* Whether cordons can be seen. It stays pending until a Pool has asked for that. */
enum cache_access fleet_node_access(const struct fleet *fleet);

/* The fullest ready instance with room for another key or task slot, or NULL. O(1). */
struct instance *group_pick(const struct group *group);
/* For work that has failed on the pod with this UID: another instance with room, if possible one that has not failed.
 */
struct instance *group_pick_other(const struct group *group, const char *failed_on);
/* Lets new keys use busy instances of a superseded revision, or stops that. */
void group_set_overflowing(struct group *group, bool overflowing);
/* DEMAND_TASKS: waiting Tasks that no wanted slot covers. DEMAND_CYCLES: running jobs that need one instance up. */
void group_set_demand(struct group *group, enum demand_kind kind, int count);
/* Whether an instance of the current revision has been ready. From then on, old ones take no new work. */
bool group_proven(const struct group *group);
/* Tells listeners that something that its size depends on has changed. */
void group_stir(struct group *group);
/* Says why keys and Tasks have to wait, or clears that for NULL. */
void group_set_obstacle(struct group *group, const struct cause *obstacle);
/* Restarts `scaleToZeroAfter`. Cheap. */
void group_note_work(struct group *group);

/* By the kubelet's probe or by Berth's, and with its app running. */
bool instance_ready(const struct instance *instance);
/* Ready, staying, not failing, and not an old revision that has been superseded. Says nothing about room or `reuse`. */
bool instance_takes_work(const struct instance *instance);
/* Whether it is a restored copy of an instance (api/pod.h). Nothing has run there, and it is being deleted. */
bool instance_is_copy(const struct instance *instance);
/* Why it cannot work, for the Pool's condition; the message is the caller's. NULL unless it is one of `troubled`. */
struct cause *instance_describe_trouble(const struct instance *instance);

/* Whether the last `construct` or Task that ended there has failed. */
bool instance_is_suspect(const struct instance *instance);
/* How a `construct` or a Task has ended there. `failed_on` is the UID of the pod of its last try, or NULL. */
void instance_note_success(struct instance *instance, const char *failed_on);
void instance_note_failure(struct instance *instance, bool first_try);
/*
 * In a pool without keys: how many task slots it should have. A term begins with what the Pod records. Raise it only
 * for an instance that takes work. Without `reuse`, an instance whose slots go back to 0 is spent and is removed.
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

struct fleet *fleet_start(const struct runtime *runtime, int64_t last_epoch);
int64_t fleet_last_epoch(const struct fleet *fleet);
void fleet_stop(struct fleet *fleet);
