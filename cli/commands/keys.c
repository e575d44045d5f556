/* `keys`: joins a pool's KeyedResources with its volumes, which are all that a sleeping key may have. */
#include "api/names.h"
#include "api/volume.h"
#include "base/text.h"
#include "cli/commands/commands.h"
#include "cli/commands/lookup.h"
#include "cli/commands/rows.h"
#include "cli/decide/key_steps.h"
#include "cli/session/console.h"

struct listed_key {
    struct map_node node;
    struct key_id id;
    cJSON *row;
};

struct key_listing {
    const struct pool *pool;
    cJSON *rows;
    struct map by_id; /* those with a resource */
};

static void add_resource(void *context, const void *object, UNUSED const cJSON *json)
{
    struct key_listing *listing = context;
    const struct resource *resource = object;
    const struct condition *ready = &resource->status.ready;
    if (!text_equal(resource->pool_key, listing->pool->object.key))
        return;
    cJSON *row = json_append_object(listing->rows);
    json_set_string(row, "key", resource->key);
    json_set_string(row, "state", key_state_name(resource));
    json_set_string(row, "pod", resource->status.instance);
    json_set_string(row, "volume", resource->status.volume);
    json_set_time(row, "lastActive", resource->sandbox ? 0 : resource->last_active);
    json_set_string(row, "resource", resource->object.name);
    json_set_integer(row, "epoch", resource->status.epoch);
    if (resource->sandbox && !sandbox_is_stopped(resource->sandbox))
        json_set_time(row, "endAt", resource->sandbox->ends_at);
    if (ready->present && !ready->holds && resource->status.phase != RESOURCE_RELEASED) {
        json_set_string(row, "reason", ready->reason);
        json_set_string(row, "message", ready->message);
    }
    struct key_id id = key_id(resource->pool_key, resource->key);
    if (map_find(&listing->by_id, id.text))
        return;
    struct listed_key *listed = memory_new(struct listed_key);
    *listed = (struct listed_key){.id = id, .row = row};
    map_insert(&listing->by_id, &listed->node, listed->id.text);
}

static void add_volume(void *context, const void *object, const cJSON *json)
{
    struct key_listing *listing = context;
    const struct volume *volume = object;
    if (!volume->key_id)
        return;
    const struct listed_key *listed = map_get(&listing->by_id, volume->key_id, struct listed_key, node);
    const char *name = volume->object.name;
    if (listed && text_equal(json_string(json_at(listed->row, "volume"), name), name)) {
        json_set_string(listed->row, "volume", name);
        return;
    }
    cJSON *row = json_append_object(listing->rows);
    json_set_string(row, "key", volume->object.error ? NULL : volume->key);
    json_set_string(row, "state", "Asleep");
    json_set_string(row, "pod", NULL);
    json_set_string(row, "volume", name);
    json_set_time(row, "lastActive", volume->closed_at);
    json_set_string(row, "keyHash", json_string(json_at(json, "metadata", "labels", LABEL_KEY_HASH), NULL));
    const char *reason = volume->object.error      ? REASON_VOLUME_INVALID
                         : volume->object.deleting ? REASON_VOLUME_TERMINATING
                         : listed                  ? REASON_VOLUME_DOUBLED
                                                   : NULL;
    if (reason)
        json_set_string(row, "reason", reason);
}

int command_keys(struct session *session, const struct command_line *line)
{
    static const struct column columns[] = {
        {"KEY", "key", COLUMN_WORD},
        {"STATE", "state"},
        {"POD", "pod"},
        {"VOLUME", "volume"},
        {"LAST-ACTIVE", "lastActive", COLUMN_AGE},
        {"REASON", "reason"},
        {0},
    };
    struct error error;
    AUTO_OBJECT const struct pool *pool = lookup_pool(session, line->pool, &error);
    if (!pool)
        return console_fail(&error);
    AUTO_JSON cJSON *rows = cJSON_CreateArray();
    struct key_listing listing = {pool, rows};
    map_init(&listing.by_id, &loop_process(session_loop(session))->hash_seed);
    bool listed = session_list(session, &resource_type, NULL, add_resource, &listing, &error);
    /* A pool that has lost keys.volume may still have volumes, but nobody should need the permission for that. */
    bool whole = listed && (session_list(session, &volume_type, line->pool, add_volume, &listing, &error) ||
                            !pool_has_volumes(pool));
    map_for_each(key, &listing.by_id, struct listed_key, node)
        free(key);
    map_clear(&listing.by_id);
    if (!listed)
        return console_fail(&error);
    rows_sort(rows, "key");
    console_rows((enum output_format)line->output, columns, rows, session_now(session),
                 pool->keys.present || pool->object.error ? "the pool has no key now" : "the Pool has no spec.keys");
    if (!whole)
        error_set(&error, "keys that only have a volume are left out: %s", error.message);
    return whole ? EXIT_SUCCESS : console_fail(&error);
}
