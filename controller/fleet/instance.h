/*
 * An instance: one Pod of a pool, as the cache shows it and as the leader intends it to be.
 *
 * Callers say what an instance should hold. The fleet writes that into the Pod, in batches and conditionally, and it
 * counts only once the Pod shows it. An instance is valid until listeners hear `instance_gone`.
 */
#pragma once

#include "controller/fleet/cordons.h"
#include "controller/fleet/decide.h"
#include "controller/fleet/pool_state.h"

const struct pod *instance_pod(const struct instance *instance);
const char *instance_uid(const struct instance *instance);
/* NULL for a stray: a pod that has the pool label, but whose owner is no Pool that the leader knows. */
struct pool_state *instance_pool_state(const struct instance *instance);
/* NULL also if that Pool has never decoded. */
const struct pool *instance_pool(const struct instance *instance);
/* The Pool whose handlers apply: its own, or for a stray the one that its label names. Or NULL. */
const struct pool *instance_handler_pool(const struct instance *instance);
enum instance_phase instance_phase(const struct instance *instance);
enum revision_age instance_age(const struct instance *instance);
/* The next of its pool with the same age and phase, or in this set. NULL after the last. */
struct instance *instance_next(const struct instance *instance);
struct instance *instance_next_in(const struct instance *instance, enum instance_set set);
bool instance_is_in(const struct instance *instance, enum instance_set set);

/* The body must not change any instance. */
#define instance_for_each_in(item, state, set) \
    for (struct instance * (item) = pool_state_first_in(state, set); (item); (item) = instance_next_in(item, set))

/*
 * By the kubelet's probe or by Berth's, and with its app running. In a pool that serves requests, the cached Pod must
 * also show that it takes them.
 */
bool instance_is_ready(const struct instance *instance);
/* Whether it has been ready at any time. */
bool instance_was_ready(const struct instance *instance);
/* Whether it was made for a key that has a volume, and has not been ready yet. */
bool instance_is_waking(const struct instance *instance);
/* When this leader first saw it. Monotonic. */
instant instance_seen_at(const struct instance *instance);
/* On the wall clock; 0 unless its Pod is being deleted. */
instant instance_deletion_seen_at(const struct instance *instance);
/* On the wall clock; 0 unless it drains. The Pod may not show that drain yet. */
instant instance_drain_decided_at(const struct instance *instance);
/* Whether it drains or terminates. */
bool instance_is_leaving(const struct instance *instance);
/* Whether its Pod has left the cache, and the API server has not yet said what became of it. */
bool instance_is_missing(const struct instance *instance);
/* Ready, staying, not failing, and not of a revision that has been superseded. Says nothing of room or `reuse`. */
bool instance_takes_work(const struct instance *instance);
/* Whether it is a restored copy of an instance (api/pod.h). Nothing has run there, and it is being deleted. */
bool instance_is_copy(const struct instance *instance);
/* Whether the last `construct` or Task that ended there has failed. */
bool instance_is_suspect(const struct instance *instance);
/* Whether it has been given up, because it fails where others succeed. */
bool instance_is_failing(const struct instance *instance);
/* Why the last write to its Pod was refused, or NULL. */
const char *instance_write_refusal(const struct instance *instance);
/* For one in SET_TROUBLED: why it cannot work. The caller frees it. */
struct cause *instance_describe_trouble(const struct instance *instance);

/*
 * In a pool without keys: how many task slots it should have. A term begins with what the Pod records. Raise it only
 * for an instance that takes work. Without `reuse`, an instance whose slots go back to 0 is spent and is removed.
 */
void instance_set_slots(struct instance *instance, int count);
int instance_wanted_slots(const struct instance *instance);
/* How many of those the Pod records, and so may be used. */
int instance_granted_slots(const struct instance *instance);
/*
 * For a spare that has a volume: it gets no key until that is `fresh`, which means made for it and not adopted.
 * `trouble` says why it cannot start, or is NULL. It is copied.
 */
void instance_set_volume(struct instance *instance, bool fresh, const struct cause *trouble);
/* Drains it through no work's fault, which may count as a failed start. The Pod's own problem goes first. */
void instance_replace(struct instance *instance, struct cause cause);
/* For the pool's metrics: a key or a Task has got this instance, after waiting so long. */
void instance_count_start(const struct instance *instance, enum work_kind work, duration waited);
/* A pinned instance may drain but is not deleted. For calls in flight that hold no slot. */
void instance_pin(struct instance *instance);
void instance_unpin(struct instance *instance);
bool instance_is_pinned(const struct instance *instance);
/* It takes no new work, its keys are closed, and it is deleted once it is empty or at `drainTimeout`. */
void instance_drain(struct instance *instance);
/* Drains up to `most` of a pool's instances, the newest first. Returns how many. */
int instances_drain_newest(struct pool_state *state, enum revision_age age, enum instance_phase phase, int most);
/* Drains it and deletes it without waiting, for when only that can stop what runs there. */
void instance_discard(struct instance *instance);

/* The rest is for the fleet's own modules. */

struct instance_table;

/* Sums over an instance's bindings. */
struct claim_counts {
    int all, parked;
    int sticky; /* those whose key cannot simply leave: `close` has failed, or a `construct` may still run */
    int bytes;  /* in the Pod's annotation, at most */
};

/* How the work that it was given has ended. Times are monotonic. */
struct track_record {
    instant failed_at, rests_until;
    bool first_try_failed, retry_failed, retries_keep_failing; /* since its last success */
};

struct instance_table *instance_table_new(struct process *process, struct notifier *notifier, struct pool_table *pools,
                                          const struct cordons *cordons);
/* Tells no listener. */
void instance_table_free(struct instance_table *table);
struct instance *instance_table_get(const struct instance_table *table, const char *uid);
/* Takes in a version of a Pod. Call instance_refresh next. Runs listeners if the Pod has left its Pool. */
struct instance *instance_table_observe(struct instance_table *table, const struct pod *pod);
/* Names the install's Secret for sandboxes. Only an agent that was made under it is of use. */
void instance_table_set_secret_id(struct instance_table *table, const char *id);
/* After a Pool has come, changed or gone: takes in the strays that it owns, and refreshes all its instances. */
void instance_table_refresh_pool(struct instance_table *table, struct pool_state *state);
/* For NULL: on every node. */
void instance_table_refresh_node(struct instance_table *table, const char *node);
/* Among those that drain, or terminate with keys: the one after `instance`, or the first for NULL. */
struct instance *instance_table_next_draining(const struct instance_table *table, const struct instance *instance);

/* Works out what it now is, files it so in its pool, and posts that for the listeners. */
void instance_refresh(struct instance *instance);
/* Has it reconciled, after a change that leaves its place in the pool as it is. */
void instance_mark_dirty(struct instance *instance);
void instance_note_missing(struct instance *instance);
/* It must have no binding left. Runs listeners, and frees it. */
void instance_remove(struct instance *instance);

/* Adds the counts, or takes them away for a `sign` of -1. Call instance_refresh next. */
void instance_count_claims(struct instance *instance, struct claim_counts counts, int sign);
/* Whether a claim that has not reached the Pod yet must be given up. */
bool instance_rejects_new_claims(const struct instance *instance);
void instance_add_requests(struct instance *instance, int in_flight);
void instance_set_track_record(struct instance *instance, struct track_record record);
void instance_mark_failing(struct instance *instance);
/* The readiness transition that stood when Berth's own probe passed, or 0. */
instant instance_probed(const struct instance *instance);
void instance_set_probed(struct instance *instance, instant transition);
/* The first version of its Pod that was seen draining or terminating, or NULL. */
const char *instance_leaving_version(const struct instance *instance);
/* Whether the cache of gateway reports has been fresh since it began to leave. */
bool instance_knows_gateways(const struct instance *instance);
void instance_note_gateways_known(struct instance *instance);

/* For its reconcile, while no write is in flight: acts on the time that has passed. Returns when to call it again. */
instant instance_review(struct instance *instance);
/* All but what its bindings and the gateways add. */
struct instance_view instance_describe(const struct instance *instance);
/* The ledger to write now, without its claims and its state. */
struct ledger instance_begin_write(struct instance *instance, instant wall);
/* `refusal` is NULL after a success. */
void instance_note_write(struct instance *instance, const char *refusal);
/* Whether writes to its Pod are backing off after a refusal. */
bool instance_write_backs_off(const struct instance *instance);
