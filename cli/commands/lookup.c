/* Reads Pools, keys and containers by name. */
#include "cli/commands/lookup.h"

#include "api/pod.h"
#include "api/volume.h"
#include "base/text.h"
#include "cli/text/display.h"

#define NAMES_LIMIT 300

static void list_name(struct buffer *names, const char *name)
{
    if (names->length < NAMES_LIMIT)
        buffer_printf(names, "%s%s", names->length ? ", " : "", name);
    else if (names->data[names->length - 1] != '.')
        buffer_append_text(names, ", ...");
}

static void list_pool(void *names, const void *pool, UNUSED const cJSON *json)
{
    list_name(names, ((const struct object *)pool)->name);
}

const struct pool *lookup_pool(struct session *session, const char *name, struct error *error)
{
    enum kube_outcome outcome;
    const struct pool *pool = session_get(session, &pool_type, name, &outcome, error);
    AUTO_BUFFER struct buffer names = {0};
    if (outcome == KUBE_NOT_FOUND && session_list(session, &pool_type, NULL, list_pool, &names, &(struct error){0}))
        error_set(error, "there is no Pool \"%s\" in the namespace %s, which has %s", name, session_namespace(session),
                  names.length ? names.data : "none. Choose another with -n");
    return pool;
}

const struct pool *lookup_valid_pool(struct session *session, const char *name, struct error *error)
{
    AUTO_OBJECT const struct pool *pool = lookup_pool(session, name, error);
    if (!pool || !pool->object.error)
        return object_retain(pool);
    error_set(error, "the Pool %s is invalid: %s", name, pool->object.error);
    return NULL;
}

const struct pool *lookup_keyed_pool(struct session *session, const char *name, struct error *error)
{
    AUTO_OBJECT const struct pool *pool = lookup_valid_pool(session, name, error);
    if (!pool || pool->keys.present)
        return object_retain(pool);
    error_set(error, "the Pool %s has no keys, because it has no spec.keys", name);
    return NULL;
}

struct volume_search {
    struct key_id id;
    bool found;
};

static void match_volume(void *context, const void *volume, UNUSED const cJSON *json)
{
    struct volume_search *search = context;
    search->found |= text_equal(volume_key_id(volume), search->id.text);
}

bool lookup_key(struct session *session, const struct pool *pool, const char *key, const struct resource **resource,
                struct error *error)
{
    const char *name = pool->object.name;
    enum kube_outcome outcome;
    *resource = session_get(session, &resource_type, resource_name(name, key).text, &outcome, error);
    if (outcome != KUBE_NOT_FOUND)
        return *resource != NULL;
    struct volume_search search = {key_id(pool->object.key, key)};
    if (pool_has_volumes(pool) && !session_list(session, &volume_type, name, match_volume, &search, error))
        return false;
    AUTO_FREE char *word = display_word(key);
    return search.found ||
           error_set(error, "the pool %s has no key %s. `kubectl berth keys %s` lists its keys%s", name, word, name,
                     pool->keys.create_on_request && !pool->sandbox.present
                         ? ", and `kubectl berth wake` opens a new one"
                         : "");
}

static const char *app_container(const struct pool *pool, const cJSON *template, const cJSON *pod)
{
    const char *annotated =
        json_string(json_at(pod, "metadata", "annotations", "kubectl.kubernetes.io/default-container"), NULL);
    const char *choices[] = {annotated, pool->sandbox.container, pool->app_containers ? *pool->app_containers : NULL,
                             json_string(json_at(json_first(json_at(template, "spec", "containers")), "name"), NULL)};
    const cJSON *containers = json_at(pod, "spec", "containers");
    /* A pod of an older template may lack any of these. */
    for (size_t i = 0; i < ARRAY_LENGTH(choices); i++) {
        if (item_named(containers, choices[i]) || item_named(json_at(pod, "spec", "initContainers"), choices[i]))
            return choices[i];
    }
    return json_string(json_at(json_first(containers), "name"), "");
}

char *lookup_container(struct session *session, const struct pool *pool, const char *pod, const char *asked,
                       struct error *error)
{
    static const char *const lists[] = {"containers", "initContainers", "ephemeralContainers"};
    AUTO_JSON cJSON *json = NULL;
    if (session_send(session, (struct kube_request){KUBE_GET, &pod_type, .name = pod}, &json, error) != KUBE_OK)
        return NULL;
    AUTO_JSON cJSON *template = json_parse(slice_of(pool->template));
    if (!asked)
        return text_copy(app_container(pool, template, json));
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
        if (item_named(json_at(json, "spec", lists[i]), asked))
            return text_copy(asked);
        json_for_each(container, json_at(json, "spec", lists[i]))
            list_name(&names, json_string(json_at(container, "name"), ""));
    }
    error_set(error, "the pod %s has no container \"%s\". It has %s", pod, asked, buffer_slice(&names).data);
    return NULL;
}
