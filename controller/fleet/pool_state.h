/*
 * What the leader knows of one Pool: its instances by revision and phase, which of them has room, and what waits.
 *
 * All of it is kept current change by change, so that no decision has to walk a pool. Every function here is O(1)
 * unless it says otherwise. A pool_state outlives a deleted Pool for as long as instances remain. It is valid until
 * listeners hear `pool_gone`.
 */
#pragma once

#include "api/pool.h"
#include "api/report.h"
#include "controller/fleet/notifier.h"

/* The obstacle of a pool that has no problem. */
#define REASON_POOL_FULL "PoolFull"

/* Every instance is in exactly one phase, which decides what it counts toward. */
enum instance_phase {
    PHASE_STARTING, /* it has no key or task slot, and is not ready */
    PHASE_FREE,
    PHASE_BUSY,
    PHASE_DRAINING,
    PHASE_TERMINATING, /* its Pod is being deleted, has stopped, or is missing from the cache */
    PHASE_COUNT,
};

enum revision_age { AGE_CURRENT, AGE_OLD, AGE_COUNT };

/* An instance can be in any number of these, until it drains. Each keeps the order of joining. */
enum instance_set {
    SET_SERVING,    /* ready */
    SET_TROUBLED,   /* it has a problem that the Pool's status should name */
    SET_DOUBTED,    /* the same work keeps failing on it */
    SET_EVACUATING, /* free, and on a cordoned node */
    SET_COUNT,
};

enum demand_kind {
    DEMAND_KEYS,   /* keys that wait for an instance */
    DEMAND_WAKES,  /* keys that have a volume and a place in the pool, and whose pod does not exist yet */
    DEMAND_TASKS,  /* waiting Tasks for which no slot has been asked */
    DEMAND_CYCLES, /* running jobs that need one instance up */
    DEMAND_COUNT,
};

enum work_kind { WORK_KEY, WORK_TASK, WORK_KIND_COUNT };

/* How a key or a Task came by its instance. */
enum start_kind {
    START_WARM, /* the instance was ready before the work began to wait */
    START_COLD, /* it became ready later */
    START_WAKE, /* it was made for a key that has a volume */
    START_KIND_COUNT,
};

/* Running figures of a pool. */
struct pool_figures {
    int room;        /* for keys or Tasks, on busy instances */
    int closed_room; /* the same, on those that will take no new work again */
    int closing;     /* instances that drain and still have tenants */
    int creating;    /* spares that have been ordered, and that the cache does not show yet */
    int demand[DEMAND_COUNT];
    int queued_tasks;    /* that wait for a slot and could run here, whatever other pools could run them too */
    int in_flight, held; /* requests, as the live gateways report them */
    duration start_time; /* smoothed, from a pod's creation until it is ready */
    instant worked_at;   /* monotonic */

    /* These only grow. A reader remembers what it saw last. */
    struct request_totals requests;
    unsigned taken;   /* free instances that became busy */
    unsigned readied; /* instances of the current revision that became ready */
    uint64_t starts[WORK_KIND_COUNT][START_KIND_COUNT];
};

/* Pods that failed to start, in a row. They are forgotten after a good start, a quiet time, or a new revision. */
struct start_failures {
    unsigned count;
    instant failed_at, retry_at; /* monotonic; no pod should be made before `retry_at` */
    struct cause *cause;         /* of the last, if there is a count */
};

/* The last version of the Pool that decoded. NULL if none has, and for NULL. */
const struct pool *pool_state_pool(const struct pool_state *state);
const char *pool_state_key(const struct pool_state *state);
const char *pool_state_uid(const struct pool_state *state);
bool pool_state_is_deleted(const struct pool_state *state);
/* The last revision that was current and had a ready instance, or "". */
const char *pool_state_ready_revision(const struct pool_state *state);
/* Whether an instance of the current revision has been ready. From then on, old ones take no new work. */
bool pool_state_is_proven(const struct pool_state *state);
/* On the wall clock. No key is idle before this, because `idleTimeout` was lowered. */
instant pool_state_idle_grace_until(const struct pool_state *state);
const struct pool_figures *pool_state_figures(const struct pool_state *state);
const struct start_failures *pool_state_start_failures(const struct pool_state *state, enum revision_age age);

int pool_state_count(const struct pool_state *state, enum revision_age age, enum instance_phase phase);
/* Of both ages. */
int pool_state_total(const struct pool_state *state, enum instance_phase phase);
/* The time that its instances have spent in this phase during this term, added up. */
duration pool_state_time_in(const struct pool_state *state, enum instance_phase phase);
int pool_state_instance_count(const struct pool_state *state);
int pool_state_set_size(const struct pool_state *state, enum instance_set set);
/* The first and the last that entered a phase, and the first of a set; or NULL. instance.h has the next ones. */
struct instance *pool_state_first(const struct pool_state *state, enum revision_age age, enum instance_phase phase);
struct instance *pool_state_last(const struct pool_state *state, enum revision_age age, enum instance_phase phase);
struct instance *pool_state_first_in(const struct pool_state *state, enum instance_set set);

/* The fullest ready instance with room for another key or task slot, or NULL. */
struct instance *pool_state_pick(const struct pool_state *state);
/* For work that has failed on `avoided`: another instance with room, if possible one that is not suspect. Or NULL. */
struct instance *pool_state_pick_other(const struct pool_state *state, const struct instance *avoided);

void pool_state_set_demand(struct pool_state *state, enum demand_kind kind, int count);
void pool_state_set_queued_tasks(struct pool_state *state, int count);
void pool_state_set_creating(struct pool_state *state, int count);
/* While a pool cannot grow, new keys may also use the room on busy instances of an old revision. */
void pool_state_set_overflowing(struct pool_state *state, bool overflowing);
/* Why keys and Tasks have to wait, or NULL. It is copied. */
void pool_state_set_obstacle(struct pool_state *state, const struct cause *obstacle);
const struct cause *pool_state_obstacle(const struct pool_state *state);
/* Whether its new pods do not come up: it has an obstacle other than being full. */
bool pool_state_is_troubled(const struct pool_state *state);
/* Restarts `scaleToZeroAfter`. */
void pool_state_note_work(struct pool_state *state);

/* The rest is for the fleet's own modules. */

struct pool_table;
/* An instance's place in its pool's lists and heaps. */
struct pool_member;

/* In which order instances with room are picked, before their fullness counts. */
enum pick_rank { PICK_FIRST, PICK_USUAL, PICK_LAST };
enum pick_offer { OFFER_NONE, OFFER_OPEN, OFFER_WHEN_OVERFLOWING };

/* All that a pool knows of an instance. */
struct member_facts {
    enum revision_age age;
    enum instance_phase phase;
    enum pick_offer offer;
    enum pick_rank rank;
    int tenants, room, closed_room;
    bool sets[SET_COUNT];
    bool suspect;
    instant seen_at;
};

struct pool_table *pool_table_new(struct process *process, struct notifier *notifier);
/* Every member must have left. Tells no listener. */
void pool_table_free(struct pool_table *table);
/* It has no Pool until pool_state_update. */
struct pool_state *pool_table_add(struct pool_table *table, const struct pool *pool);
/* By `namespace/name`, among the Pools that exist. */
struct pool_state *pool_table_named(const struct pool_table *table, const char *key);
/* By UID, deleted ones included. */
struct pool_state *pool_table_get(const struct pool_table *table, const char *uid);
/* Has listeners look at every pool again. */
void pool_table_mark_dirty(struct pool_table *table);

/* Returns whether the spec is new. */
bool pool_state_update(struct pool_state *state, const struct pool *pool);
void pool_state_mark_deleted(struct pool_state *state);
/* Frees it if its Pool and its instances have all gone. Runs listeners. */
void pool_state_collect(struct pool_state *state);
void pool_state_prove(struct pool_state *state);
/* A snapshot for the caller to free, which ends with NULL. O(n). */
struct instance **pool_state_copy_instances(const struct pool_state *state);
void pool_state_add_traffic(struct pool_state *state, int in_flight, int held);
void pool_state_add_requests(struct pool_state *state, struct request_totals totals);
/* The highest epoch that the pool's objects have shown. */
int64_t pool_state_last_epoch(const struct pool_state *state);
void pool_state_raise_epoch(struct pool_state *state, int64_t epoch);

/* It counts toward nothing until its first update. */
struct pool_member *pool_member_join(struct pool_state *state, struct instance *instance);
/* O(log n). */
void pool_member_update(struct pool_member *member, const struct member_facts *facts);
void pool_member_leave(struct pool_member *member);
struct instance *pool_member_next(const struct pool_member *member);
struct instance *pool_member_next_in(const struct pool_member *member, enum instance_set set);
bool pool_member_is_in(const struct pool_member *member, enum instance_set set);
/* It has become ready for the first time. */
void pool_member_note_ready(const struct pool_member *member);
void pool_member_count_start(const struct pool_member *member, enum work_kind work, enum start_kind start);
/* Its start has shown that the template works, or has failed. */
void pool_member_note_good_start(const struct pool_member *member);
void pool_member_note_failed_start(const struct pool_member *member, const struct cause *cause);
