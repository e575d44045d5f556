/*
 * A key's KeyedResource as this gateway knows it, and the gateway's calls about it: creating, renewing or abandoning
 * it, putting it into a batch, and confirming that there is none. A key makes one call at a time. The keys of one pool
 * take turns, so that a flood of new keys in one pool does not queue ahead of another's.
 */
#pragma once

#include "gateway/routing/context.h"
#include "gateway/routing/key_decide.h"

struct key_records;
struct key_record;

/* All run from the loop. None may free the record. */
struct key_record_listener {
    /* A call has ended, or the key's turn has come: decide afresh. */
    void (*changed)(void *owner);
    /* The same, and the write has failed. */
    void (*write_failed)(void *owner, const struct refusal *refusal);
    /* The same, and the requests that were held before the key was looked up get this refusal. */
    void (*not_found)(void *owner, const struct refusal *refusal);
    /* Only asks how many of the pool's keys are served, although the cache shows them as pending. */
    int (*count_served_early)(void *owner);
};

struct key_records *key_records_new(const struct pool_context *context, const struct key_record_listener *listener);
/* Its records must have been freed. */
void key_records_free(struct key_records *records);
/* The cache has changed a resource. Returns the owner of its record if that must decide afresh, or NULL. */
void *key_records_observe(struct key_records *records, const struct resource *before, const struct resource *after);

/* Borrows the key. It makes no call before `not_before`, which is monotonic, if the key has no resource yet. */
struct key_record *key_record_new(struct key_records *records, const char *key, void *owner, instant not_before);
void key_record_free(struct key_record *record);
/* The newest known, from the cache or from its own renewal; or NULL. */
const struct resource *key_record_resource(const struct key_record *record);
/* What this gateway has recorded for it in a batch, in time; or zeros. */
struct activity key_record_batched(const struct key_record *record);
/* Whether this gateway has created the resource, or has taken it back after it was abandoned. */
bool key_record_is_provisional(const struct key_record *record);
/* Whether it is making a call, or waits for its turn or for the cache. */
bool key_record_is_busy(const struct key_record *record);
/* Whether its write is overdue. */
bool key_record_awaits_api(const struct key_record *record);
/* How long it must still wait before its next call, after a failure. */
duration key_record_backoff(const struct key_record *record);

/*
 * Call it after every decision. It takes back a write that is no longer needed or has become urgent, and corrects the
 * count of pending keys. `wanted` tells whether a request is held.
 */
void key_record_reconsider(struct key_record *record, const struct key_step *step, instant wall, bool wanted);
/* Begins the step's action, unless it is busy or backs off. Fails if the key would be one more than maxPending. */
bool key_record_act(struct key_record *record, const struct key_step *step, instant wall, struct refusal *refusal);
