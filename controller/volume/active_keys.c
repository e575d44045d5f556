/* A table of keys by their id. */
#include "controller/volume/active_keys.h"

#include "base/random.h"
#include "base/text.h"

#include <stdio.h>

struct active_keys {
    struct process *process;
    void (*closed)(void *context, const char *id);
    void *context;
    struct map by_id;
};

struct active_key {
    struct map_node node;
    struct active_keys *keys;
    const char *resource_key;
    struct wake_state wake;
    int holds;
    bool has_resource;
    char text[];
};

struct active_keys *active_keys_new(struct process *process, void (*closed)(void *context, const char *id),
                                    void *context)
{
    struct active_keys *keys = memory_new(struct active_keys);
    *keys = (struct active_keys){process, closed, context};
    map_init(&keys->by_id, &process->hash_seed);
    return keys;
}

static void key_free(struct active_key *key)
{
    free((void *)key->wake.failure);
    free(key);
}

void active_keys_free(struct active_keys *keys)
{
    map_for_each(key, &keys->by_id, struct active_key, node) {
        map_remove(&keys->by_id, &key->node);
        key_free(key);
    }
    free(keys);
}

struct active_key *active_keys_get(const struct active_keys *keys, const char *id)
{
    return id ? map_get(&keys->by_id, id, struct active_key, node) : NULL;
}

static struct active_key *key_for(struct active_keys *keys, const char *id, const char *resource_key)
{
    struct active_key *key = active_keys_get(keys, id);
    if (key)
        return key;
    key = memory_zeroed(sizeof *key + strlen(id) + strlen(resource_key) + 2);
    char *cursor = key->text;
    key->keys = keys;
    map_insert(&keys->by_id, &key->node, text_place(&cursor, id));
    key->resource_key = text_place(&cursor, resource_key);
    return key;
}

static void close_if_unwanted(struct active_key *key)
{
    if (key->holds || key->has_resource)
        return;
    map_remove(&key->keys->by_id, &key->node);
    key->keys->closed(key->keys->context, key->text);
    key_free(key);
}

void active_keys_observe(struct active_keys *keys, const struct resource *resource, bool active)
{
    if (!active && !keys->by_id.count)
        return;
    struct key_id id = key_id(resource->pool_key, resource->key);
    struct active_key *key = active ? key_for(keys, id.text, resource->object.key) : active_keys_get(keys, id.text);
    /* An invalid resource can name another one's key. */
    if (!key || !text_equal(key->resource_key, resource->object.key))
        return;
    key->has_resource = active;
    key->wake.granted &= active;
    close_if_unwanted(key);
}

struct active_key *active_keys_hold(struct active_keys *keys, const struct pool *pool, const char *key)
{
    struct active_key *held = key_for(keys, key_id(pool->object.key, key).text, resource_cache_key(pool, key).text);
    held->holds++;
    return held;
}

void active_key_release(struct active_key *key)
{
    if (!key)
        return;
    key->holds--;
    close_if_unwanted(key);
}

const char *active_key_resource(const struct active_key *key)
{
    return key->resource_key;
}

const struct wake_state *active_key_wake(const struct active_key *key)
{
    static const struct wake_state untried;
    return key ? &key->wake : &untried;
}

void active_key_set_granted(struct active_key *key, bool granted)
{
    key->wake.granted = granted;
}

void active_key_set_stage(struct active_key *key, enum wake_stage stage)
{
    if (key->wake.stage != stage)
        key->wake.stage_since = clock_wall(key->keys->process);
    key->wake.stage = stage;
}

void active_key_note_failure(struct active_key *key, const struct cause *cause, const char *revision)
{
    if (!key)
        return;
    struct wake_state *wake = &key->wake;
    const struct process *process = key->keys->process;
    free((void *)wake->failure);
    wake->failure = cause_copy(cause);
    /* The first failure is tried again at once. */
    wake->retry_at =
        clock_wall(process) + (wake->failures ? random_backoff(process, wake->failures, SECOND, 30 * SECOND) : 0);
    wake->failures++;
    if (revision)
        snprintf(wake->failed_revision, REVISION_SIZE, "%s", revision);
}

void active_key_clear_failures(struct active_key *key)
{
    if (!key)
        return;
    free((void *)key->wake.failure);
    key->wake = (struct wake_state){.granted = key->wake.granted};
}
