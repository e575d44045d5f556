/* Stamps Berth's own fields on a Pool's template, and builds its policies. */
#include "controller/pool/manifest.h"

#include "api/names.h"
#include "api/pod.h"
#include "api/policy.h"
#include "base/log.h"
#include "base/text.h"

#define DEFAULT_GRACE_SECONDS 30
#define SUFFIX_LENGTH 5
/* A volume keeps its first pod's name for good, and no later spare may draw that. */
#define SUFFIX_LENGTH_WITH_VOLUME 10

static int suffix_length(const struct pool *pool)
{
    return pool_has_volumes(pool) ? SUFFIX_LENGTH_WITH_VOLUME : SUFFIX_LENGTH;
}

/* A pod's name is its host name too, which ends at 63 characters. */
static char *pod_prefix(const struct pool *pool)
{
    return text_format("%.*s-", 63 - 1 - suffix_length(pool), pool->object.name);
}

/* Chosen here, not by the server, so that a create whose answer was lost can be repeated under the same name. */
char *manifest_pod_name(const struct pool *pool, uint64_t random)
{
    static const char letters[] = "bcdfghjklmnpqrstvwxz2456789";
    char suffix[SUFFIX_LENGTH_WITH_VOLUME + 1] = {0};
    for (int i = 0; i < suffix_length(pool); i++, random /= sizeof letters - 1)
        suffix[i] = letters[random % (sizeof letters - 1)];
    AUTO_FREE char *prefix = pod_prefix(pool);
    return text_format("%s%s", prefix, suffix);
}

/* An imported volume can have any name, also that of somebody else's pod. */
static char *name_for_volume(const struct pool *pool, const char *volume)
{
    AUTO_FREE char *prefix = pod_prefix(pool);
    if (text_has_prefix(volume, prefix) && text_is_dns_label(slice_of(volume)))
        return text_copy(volume);
    return text_format("%s%.*s", prefix, suffix_length(pool), sha256_hex(slice_of(volume)).text);
}

void manifest_blur_pod_names(const struct pool *pool, char *text)
{
    AUTO_FREE char *prefix = pod_prefix(pool);
    size_t length = strlen(prefix);
    for (char *name = text; (name = strstr(name, prefix)); name += length) {
        char *suffix = name + length;
        if (name > text && name[-1] == '"' && strcspn(suffix, "\"") == (size_t)suffix_length(pool))
            memset(suffix, '*', (size_t)suffix_length(pool));
    }
}

/* Lets the app, and the exec wrapper, tell a call for this pod from one for an earlier pod of its name or address. */
static void add_uid_variable(cJSON *container)
{
    static const char name[] = "BERTH_INSTANCE_UID";
    const cJSON *variables = json_at(container, "env");
    if (!cJSON_IsObject(container) || (variables && !cJSON_IsArray(variables)) || item_named(variables, name))
        return;
    cJSON *variable = json_append_object(json_list(container, "env"));
    json_set_string(variable, "name", name);
    json_set_string(json_member(json_member(variable, "valueFrom"), "fieldRef"), "fieldPath", "metadata.uid");
}

static const char *name_of(const cJSON *container)
{
    return json_string(json_at(container, "name"), "");
}

static bool needs_close_window(const struct pool *pool, const cJSON *container, bool names_match)
{
    const char *name = name_of(container);
    bool runs_close = pool->keys.close.kind == HANDLER_EXEC && text_equal(pool->keys.close.container, name);
    return cJSON_IsObject(container) && !json_at(container, "lifecycle", "preStop") &&
           (runs_close || !names_match || app_includes(pool, name, true));
}

/* The kubelet sends SIGTERM as soon as it sees a deletion, which no `close` can beat unless a preStop holds it back. */
static void add_close_window(cJSON *spec, const struct pool *pool)
{
    int64_t seconds = (pool->keys.close_window + SECOND - 1) / SECOND;
    const cJSON *grace = json_at(spec, "terminationGracePeriodSeconds");
    /* Native sidecars need no sleep of their own, but stop only after the other containers have. */
    bool names_match = false;
    json_for_each(container, json_at(spec, "containers"))
        names_match |= app_includes(pool, name_of(container), true);
    bool added = false;
    json_for_each(container, seconds ? json_at(spec, "containers") : NULL) {
        if (!needs_close_window(pool, container, names_match))
            continue;
        cJSON *lifecycle = json_member((cJSON *)container, "lifecycle");
        json_set_integer(json_member(json_member(lifecycle, "preStop"), "sleep"), "seconds", seconds);
        added = true;
    }
    /* A value that is no number is left for the server to refuse. */
    int64_t own = grace ? json_integer(grace, -1) : DEFAULT_GRACE_SECONDS;
    if (added && own >= 0 && own <= INT64_MAX - seconds)
        json_set_integer(spec, "terminationGracePeriodSeconds", own + seconds);
}

/* A template that was copied from an instance must not bring that one's state along. */
static void clear_state(cJSON *metadata)
{
    static const char *const annotations[] = {
        ANNOTATION_CLAIMS, ANNOTATION_TASK_SLOTS,  ANNOTATION_USED,           ANNOTATION_DRAINING_SINCE,
        ANNOTATION_PROBED, ANNOTATION_MARKS,       ANNOTATION_CORDONED_SINCE, ANNOTATION_PROTOCOL,
        ANNOTATION_VOLUME, ANNOTATION_VOLUME_SPEC, ANNOTATION_AGENT,          ANNOTATION_ATTEMPTS,
        ANNOTATION_PORT};
    for (size_t i = 0; i < ARRAY_LENGTH(annotations); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(json_member(metadata, "annotations"), annotations[i]);
    cJSON_DeleteItemFromObjectCaseSensitive(json_member(metadata, "labels"), LABEL_PROTECTED);
    cJSON_DeleteItemFromObjectCaseSensitive(json_member(metadata, "labels"), LABEL_HAS_ATTEMPTS);
}

static void stamp_metadata(cJSON *pod, const struct pool *pool, const char *revision, int port, const char *name)
{
    cJSON *metadata = json_member(pod, "metadata");
    json_set_string(metadata, "name", name);
    json_set_string(metadata, "namespace", pool->object.namespace);
    clear_state(metadata);
    cJSON *labels = json_member(metadata, "labels");
    json_set_string(labels, LABEL_POOL, pool->object.name);
    json_set_string(labels, LABEL_REVISION, revision);
    json_set_string(labels, LABEL_STATE, instance_state_name(INSTANCE_STARTING));

    cJSON *annotations = json_member(metadata, "annotations");
    AUTO_BUFFER struct buffer containers = {0};
    json_for_each(container, json_at(pod, "spec", "containers"))
        buffer_printf(&containers, "%s%s", containers.length ? "," : "", name_of(container));
    json_set_string(annotations, ANNOTATION_CONTAINERS, containers.data);
    json_set_string(annotations, ANNOTATION_UID, pool->object.uid);
    if (port)
        json_set_string(annotations, ANNOTATION_PORT, log_number(port).text);
    if (pool->disruption.present)
        marks_encode(marks_decode(metadata), MARK_EVICTABLE, metadata);

    object_set_owner(pod, &pool->object);
    /* So that deleting the Pool in the foreground waits for its pods. */
    json_set(json_at(metadata, "ownerReferences")->child, "blockOwnerDeletion", cJSON_CreateTrue());
}

static void annotate(cJSON *pod, const char *name, const char *value)
{
    json_set_string(json_member(json_member(pod, "metadata"), "annotations"), name, value);
}

static void add_volume(cJSON *pod, const struct pool *pool, const char *name)
{
    cJSON *spec = json_member(pod, "spec");
    cJSON *volume = json_append_object(json_list(spec, "volumes"));
    json_set_string(volume, "name", pool->keys.volume.name);
    json_set_string(json_member(volume, "persistentVolumeClaim"), "claimName", name);
    annotate(pod, ANNOTATION_VOLUME, name);
    /* With no grace period the Pod would vanish before its containers stop, and the next one would share the disk. */
    if (json_integer(json_at(spec, "terminationGracePeriodSeconds"), -1) == 0)
        json_set_integer(spec, "terminationGracePeriodSeconds", 1);
}

static cJSON *new_pod(const struct pool *pool, const struct revision *earlier, const char *name)
{
    /* The whole template is passed on, so that the server finds its typos. */
    cJSON *pod = json_parse(slice_of(earlier ? earlier->template : pool->template));
    json_set_string(pod, "apiVersion", "v1");
    json_set_string(pod, "kind", "Pod");
    stamp_metadata(pod, pool, earlier ? earlier->hash : pool->revision, earlier ? earlier->port : pool->port, name);
    if (earlier ? earlier->http2 : pool->gateway.http2)
        annotate(pod, ANNOTATION_PROTOCOL, "H2C");
    cJSON *spec = json_member(pod, "spec");
    if (!json_at(spec, "automountServiceAccountToken"))
        json_set(spec, "automountServiceAccountToken", cJSON_CreateFalse());
    json_for_each(container, json_at(spec, "containers"))
        add_uid_variable((cJSON *)container);
    json_for_each(container, json_at(spec, "initContainers"))
        add_uid_variable((cJSON *)container);
    add_close_window(spec, pool);
    return pod;
}

cJSON *manifest_pod(const struct pool *pool, const struct revision *earlier, const char *name)
{
    cJSON *pod = new_pod(pool, earlier, name);
    if (pool_has_volumes(pool)) {
        add_volume(pod, pool, name);
        annotate(pod, ANNOTATION_VOLUME_SPEC, pool->keys.volume.spec_hash);
    }
    return pod;
}

static void print_member(cJSON *object, const char *name)
{
    AUTO_FREE char *text = json_print(json_at(object, name));
    json_set(object, name, cJSON_CreateRaw(text));
}

cJSON *manifest_common_pod(const struct pool *pool, const struct revision *earlier)
{
    AUTO_JSON cJSON *pod = new_pod(pool, earlier, "");
    print_member(pod, "spec");
    print_member(json_member(pod, "metadata"), "annotations");
    print_member(json_member(pod, "metadata"), "ownerReferences");
    /* A parsed tree that is kept would hold on to the parser's arena. */
    return cJSON_Duplicate(pod, true);
}

cJSON *manifest_waking_pod(const struct pool *pool, const struct revision *earlier, const struct resource *resource,
                           const char *volume)
{
    AUTO_FREE char *name = name_for_volume(pool, volume);
    cJSON *pod = new_pod(pool, earlier, name);
    add_volume(pod, pool, volume);
    /* It is never a spare, not even to a leader that sees it before anything else of the key. */
    struct claim claim = {resource->key, resource->object.uid};
    ledger_encode(&(struct ledger){&claim, 1, .used = true}, json_member(pod, "metadata"));
    /* In a create, a null would be stored as an empty text. */
    cJSON *annotations = json_member(json_member(pod, "metadata"), "annotations");
    for (cJSON *item = annotations->child, *next; item; item = next) {
        next = item->next;
        if (cJSON_IsNull(item))
            cJSON_Delete(cJSON_DetachItemViaPointer(annotations, item));
    }
    return pod;
}

struct object_key manifest_policy_key(const struct object *pool)
{
    AUTO_FREE char *name = text_format("berth-%s", pool->name);
    return object_key(pool->namespace, name);
}

static void select_label(cJSON *parent, const char *selector, const char *label, const char *value)
{
    json_set_string(json_member(json_member(parent, selector), "matchLabels"), label, value);
}

static cJSON *new_policy(const struct object_type *type, const struct pool *pool)
{
    struct object_key key = manifest_policy_key(&pool->object);
    cJSON *policy = object_new_json(type, pool->object.namespace, object_key_name(key.text));
    object_set_owner(policy, &pool->object);
    json_set_string(json_member(json_member(policy, "metadata"), "labels"), LABEL_POOL, pool->object.name);
    return policy;
}

cJSON *manifest_budget(const struct pool *pool)
{
    cJSON *budget = new_policy(&budget_type, pool);
    cJSON *spec = json_member(budget, "spec");
    select_label(spec, "selector", LABEL_POOL, pool->object.name);
    select_label(spec, "selector", LABEL_PROTECTED, "true");
    /* More pods than there can ever be. `maxUnavailable: 0` would say the same, but depends on the Pool's scale. */
    json_set_integer(spec, "minAvailable", 1000000);
    return budget;
}

cJSON *manifest_policy(const struct pool *pool, const char *system_namespace)
{
    cJSON *policy = new_policy(&policy_type, pool);
    cJSON *spec = json_member(policy, "spec");
    select_label(spec, "podSelector", LABEL_POOL, pool->object.name);
    cJSON_AddItemToArray(cJSON_AddArrayToObject(spec, "policyTypes"), cJSON_CreateString("Ingress"));
    cJSON *rule = json_append_object(cJSON_AddArrayToObject(spec, "ingress"));
    cJSON *peer = json_append_object(cJSON_AddArrayToObject(rule, "from"));
    select_label(peer, "namespaceSelector", "kubernetes.io/metadata.name", system_namespace);
    select_label(peer, "podSelector", "app.kubernetes.io/name", "berth");
    return policy;
}
