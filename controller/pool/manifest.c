#include "controller/pool/manifest.h"

#include "api/ledger.h"
#include "api/names.h"
#include "api/policy.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"

/* A pod's name is its host name too, which ends at 63 characters. */
#define POD_PREFIX_LIMIT (63 - 1 - POD_SUFFIX_LENGTH)

static char *pod_prefix(const struct pool *pool)
{
    return text_format("%.*s-", POD_PREFIX_LIMIT, pool->object.name);
}

/* Chosen here, not by the server, so that a create whose answer was lost can be repeated under the same name. */
static char *pod_name(const struct pool *pool)
{
    static const char letters[] = "bcdfghjklmnpqrstvwxz2456789";
    char suffix[POD_SUFFIX_LENGTH + 1] = {0};
    uint64_t number = random_number();
    for (int i = 0; i < POD_SUFFIX_LENGTH; i++, number /= sizeof letters - 1)
        suffix[i] = letters[number % (sizeof letters - 1)];
    AUTO_FREE char *prefix = pod_prefix(pool);
    return text_format("%s%s", prefix, suffix);
}

void manifest_blur_pod_names(const struct pool *pool, char *text)
{
    AUTO_FREE char *prefix = pod_prefix(pool);
    size_t length = strlen(prefix);
    for (char *name = text; (name = strstr(name, prefix)); name += length) {
        char *suffix = name + length;
        if (name > text && name[-1] == '"' && strcspn(suffix, "\"") == POD_SUFFIX_LENGTH)
            memset(suffix, '*', POD_SUFFIX_LENGTH);
    }
}

/* Lets the app, and the exec wrapper, tell a call for this pod from one for an earlier pod of its name or address. */
static void add_uid_variable(cJSON *container)
{
    static const char name[] = "BERTH_INSTANCE_UID";
    cJSON *variables = (cJSON *)json_at(container, "env");
    if (!cJSON_IsObject(container) || (variables && !cJSON_IsArray(variables)))
        return;
    json_for_each(variable, variables) {
        if (text_equal(json_string(json_at(variable, "name"), NULL), name))
            return;
    }
    if (!variables)
        json_set(container, "env", variables = cJSON_CreateArray());
    cJSON *variable = json_append_object(variables);
    json_set_string(variable, "name", name);
    json_set_string(json_member(json_member(variable, "valueFrom"), "fieldRef"), "fieldPath", "metadata.uid");
}

static void stamp_metadata(cJSON *metadata, const struct pool *pool)
{
    static const char *const ledger_annotations[] = {ANNOTATION_CLAIMS, ANNOTATION_TASK_SLOTS, ANNOTATION_USED,
                                                     ANNOTATION_DRAINING_SINCE, ANNOTATION_PROBED};
    AUTO_FREE char *name = pod_name(pool);
    json_set_string(metadata, "name", name);
    json_set_string(metadata, "namespace", pool->object.namespace);
    cJSON *labels = json_member(metadata, "labels");
    json_set_string(labels, LABEL_POOL, pool->object.name);
    json_set_string(labels, LABEL_REVISION, pool->revision);
    json_set_string(labels, LABEL_STATE, instance_state_name(INSTANCE_STARTING));
    cJSON *annotations = json_member(metadata, "annotations");
    for (size_t i = 0; i < ARRAY_LENGTH(ledger_annotations); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(annotations, ledger_annotations[i]);
    if (pool->port)
        json_set_string(annotations, ANNOTATION_PORT, log_number(pool->port).text);
}

cJSON *manifest_pod(const struct pool *pool)
{
    /* The whole template is passed on, so that the server finds its typos. */
    cJSON *pod = json_parse(slice_of(pool->template));
    json_set_string(pod, "apiVersion", "v1");
    json_set_string(pod, "kind", "Pod");
    stamp_metadata(json_member(pod, "metadata"), pool);
    object_set_owner(pod, &pool->object);
    cJSON *spec = json_member(pod, "spec");
    if (!json_at(spec, "automountServiceAccountToken"))
        json_set(spec, "automountServiceAccountToken", cJSON_CreateFalse());
    json_for_each(container, json_at(spec, "containers"))
        add_uid_variable((cJSON *)container);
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

cJSON *manifest_policy(const struct pool *pool, const char *system_namespace)
{
    struct object_key key = manifest_policy_key(&pool->object);
    cJSON *policy = object_new_json(&policy_type, pool->object.namespace, strchr(key.text, '/') + 1);
    object_set_owner(policy, &pool->object);
    json_set_string(json_member(json_member(policy, "metadata"), "labels"), LABEL_POOL, pool->object.name);
    cJSON *spec = json_member(policy, "spec");
    select_label(spec, "podSelector", LABEL_POOL, pool->object.name);
    cJSON_AddItemToArray(cJSON_AddArrayToObject(spec, "policyTypes"), cJSON_CreateString("Ingress"));
    cJSON *rule = json_append_object(cJSON_AddArrayToObject(spec, "ingress"));
    cJSON *peer = json_append_object(cJSON_AddArrayToObject(rule, "from"));
    select_label(peer, "namespaceSelector", "kubernetes.io/metadata.name", system_namespace);
    select_label(peer, "podSelector", "app.kubernetes.io/name", "berth");
    return policy;
}
