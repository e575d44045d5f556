/*
 * The keys of pools with volumes that are not closed: their KeyedResource is awake or wants to be, or work holds them.
 * A volume's labels tell only a key's hash, and this leads from that to the resource. A closed key costs nothing here.
 */
#pragma once

#include "api/volume.h"
#include "base/process.h"

struct active_keys;
/* Valid until its key closes. */
struct active_key;

/* How far a key's own pod has got. */
enum wake_stage { WAKE_UNSCHEDULED, WAKE_SCHEDULED, WAKE_RUNNING };

/* How a key's way to its pod stands. Zeroed, nothing has been tried. */
struct wake_state {
    bool granted; /* its pool has room for its pod */
    unsigned failures;
    const struct cause *failure; /* the last, or NULL */
    instant retry_at;            /* wall */
    char failed_revision[REVISION_SIZE];
    enum wake_stage stage;
    instant stage_since; /* wall */
};

/* `closed` hears of each key that has left, with its id. */
struct active_keys *active_keys_new(struct process *process, void (*closed)(void *context, const char *id),
                                    void *context);
/* Every hold must have been released. */
void active_keys_free(struct active_keys *keys);
/* Takes NULL for the id. */
struct active_key *active_keys_get(const struct active_keys *keys, const char *id);
/* Says whether a resource keeps its key active. */
void active_keys_observe(struct active_keys *keys, const struct resource *resource, bool active);
struct active_key *active_keys_hold(struct active_keys *keys, const struct pool *pool, const char *key);
/* Takes NULL. */
void active_key_release(struct active_key *key);

/* Its KeyedResource's `namespace/name`. */
const char *active_key_resource(const struct active_key *key);
/* A zeroed one for NULL. */
const struct wake_state *active_key_wake(const struct active_key *key);
void active_key_set_granted(struct active_key *key, bool granted);
void active_key_set_stage(struct active_key *key, enum wake_stage stage);
/* Starts a backoff. `revision` is that of a pod which was refused or did not start, or NULL. Takes NULL for the key. */
void active_key_note_failure(struct active_key *key, const struct cause *cause, const char *revision);
/* Takes NULL. */
void active_key_clear_failures(struct active_key *key);
