/* Decodes and encodes both kinds of `spec.sandbox`. */
#include "api/sandbox.h"

#include "api/agent.h"
#include "api/template.h"
#include "base/text.h"

#include <strings.h>

#define DEFAULT_TIMEOUT (5 * MINUTE)

static const char *const state_names[] = {"Running", "Paused", "Ended"};

static bool hook_can_be_chained(const cJSON *container, struct error *error)
{
    const cJSON *hook = json_at(container, "lifecycle", "postStart");
    const cJSON *get = json_at(hook, "httpGet");
    if (!hook || json_at(hook, "exec") || json_at(hook, "sleep"))
        return true;
    if (!get || !text_equal(json_string(json_at(get, "scheme"), "HTTP"), "HTTP"))
        return error_set(error, "spec.sandbox: the container's postStart must be exec, sleep, or httpGet without TLS");
    return container_port(container, json_at(get, "port")) ||
           error_set(error, "spec.sandbox: the container's postStart names no port of the container");
}

bool template_takes_agent(const cJSON *template, const char *name, struct error *error)
{
    const cJSON *spec = json_at(template, "spec");
    const cJSON *container = item_named(json_at(spec, "containers"), name);
    const cJSON *lists[] = {json_at(spec, "volumes"), json_at(spec, "initContainers"), json_at(spec, "containers"),
                            json_at(container, "volumeMounts")};
    if (!container)
        return error_set(error, "spec.sandbox.container: the template has no container \"%s\"", name);
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
        if (lists[i] && !cJSON_IsArray(lists[i]))
            return error_set(error, "spec.template: %s is not a list", lists[i]->string);
        if (lists[i] && item_named(lists[i], AGENT_NAME))
            return error_set(error, "spec.template: %s has \"%s\", which Berth adds for spec.sandbox", lists[i]->string,
                             AGENT_NAME);
    }
    return hook_can_be_chained(container, error);
}

static void read_sizes(struct pool_sandbox *sandbox, const cJSON *spec)
{
    const double mib = 1024 * 1024;
    const cJSON *container = item_named(json_at(spec, "template", "spec", "containers"), sandbox->container);
    sandbox->cpus = quantity_in(json_at(container, "resources", "limits", "cpu"), 1);
    sandbox->memory_mib = quantity_in(json_at(container, "resources", "limits", "memory"), mib);
    sandbox->disk_mib = quantity_in(json_at(spec, "keys", "volume", "claim", "resources", "requests", "storage"), mib);
}

bool pool_sandbox_decode(struct pool_sandbox *sandbox, const cJSON *spec, struct error *error)
{
    const cJSON *json = json_at(spec, "sandbox");
    if (!json)
        return true;
    const cJSON *first = json_first(json_at(spec, "template", "spec", "containers"));
    *sandbox = (struct pool_sandbox){
        .present = true,
        .container = text_copy(json_string(json_at(json, "container"), json_string(json_at(first, "name"), ""))),
        .api_keys = memory_new_array(struct api_key, (size_t)cJSON_GetArraySize(json_at(json, "apiKeys"))),
        .max_timeout = 24 * HOUR,
    };
    json_for_each(key, json_at(json, "apiKeys")) {
        sandbox->api_keys[sandbox->api_key_count++] = (struct api_key){
            text_copy(json_string(json_at(key, "name"), "")), text_copy(json_string(json_at(key, "sha256"), ""))};
    }
    read_sizes(sandbox, spec);
    if (!sandbox->api_key_count)
        return error_set(error, "spec.sandbox.apiKeys is empty");
    if (!json_duration(json_at(json, "maxTimeout"), &sandbox->max_timeout) || !sandbox->max_timeout)
        return error_set(error, "spec.sandbox.maxTimeout is not a duration above zero");
    return template_takes_agent(json_at(spec, "template"), sandbox->container, error);
}

void pool_sandbox_destroy(struct pool_sandbox *sandbox)
{
    for (size_t i = 0; i < sandbox->api_key_count; i++) {
        free(sandbox->api_keys[i].name);
        free(sandbox->api_keys[i].sha256);
    }
    free(sandbox->api_keys);
    free(sandbox->container);
}

/* Only hashes are compared, so the time that it takes tells nothing about a key. */
const char *pool_sandbox_key_name(const struct pool_sandbox *sandbox, struct slice key)
{
    struct sha256_hex hash = sha256_hex(key);
    for (size_t i = 0; key.length && i < sandbox->api_key_count; i++) {
        if (strcasecmp(sandbox->api_keys[i].sha256, hash.text) == 0)
            return sandbox->api_keys[i].name;
    }
    return NULL;
}

bool pool_sandbox_has_key_named(const struct pool_sandbox *sandbox, const char *name)
{
    for (size_t i = 0; i < sandbox->api_key_count; i++) {
        if (text_equal(sandbox->api_keys[i].name, name))
            return true;
    }
    return false;
}

duration pool_sandbox_default_timeout(const struct pool_sandbox *sandbox)
{
    return sandbox->present ? MIN(DEFAULT_TIMEOUT, sandbox->max_timeout) : DEFAULT_TIMEOUT;
}

struct sandbox *sandbox_decode(const cJSON *json)
{
    if (!json)
        return NULL;
    const char *owner = json_string(json_at(json, "owner"), "");
    const char *variables = json_string(json_at(json, "sealedVariables"), "");
    AUTO_FREE char *metadata =
        cJSON_IsObject(json_at(json, "metadata")) ? json_print(json_at(json, "metadata")) : text_copy("{}");
    struct sandbox *sandbox = memory_zeroed(sizeof *sandbox + strlen(owner) + strlen(variables) + strlen(metadata) + 3);
    char *cursor = (char *)(sandbox + 1);
    sandbox->owner = text_place(&cursor, owner);
    sandbox->metadata = text_place(&cursor, metadata);
    sandbox->variables = *variables ? text_place(&cursor, variables) : NULL;
    sandbox->started_at = json_time(json_at(json, "startedAt"));
    sandbox->ends_at = json_time(json_at(json, "endAt"));
    sandbox->pauses_at_timeout = json_is(json_at(json, "onTimeout"), "Pause");
    sandbox->resumes_on_request = !cJSON_IsFalse(json_at(json, "resumeOnRequest"));
    for (size_t i = 0; i < ARRAY_LENGTH(state_names); i++) {
        if (json_is(json_at(json, "state"), state_names[i]))
            sandbox->state = (enum sandbox_state)i;
    }
    return sandbox;
}

cJSON *sandbox_json(const struct sandbox *sandbox)
{
    cJSON *json = cJSON_CreateObject();
    json_set_string(json, "state", state_names[sandbox->state]);
    json_set_string(json, "owner", sandbox->owner);
    json_set(json, "metadata", cJSON_CreateRaw(sandbox->metadata));
    if (sandbox->variables)
        json_set_string(json, "sealedVariables", sandbox->variables);
    json_set_time(json, "startedAt", sandbox->started_at);
    json_set_time(json, "endAt", sandbox->ends_at);
    json_set_string(json, "onTimeout", sandbox->pauses_at_timeout ? "Pause" : "End");
    json_set(json, "resumeOnRequest", cJSON_CreateBool(sandbox->resumes_on_request));
    return json;
}

cJSON *sandbox_change_json(const struct object *resource, enum sandbox_state state, instant ends_at)
{
    cJSON *patch = cJSON_CreateObject();
    if (resource)
        json_set_string(json_member(patch, "metadata"), "resourceVersion", resource->version);
    cJSON *json = json_member(json_member(patch, "spec"), "sandbox");
    json_set_string(json, "state", state_names[state]);
    if (ends_at)
        json_set_time(json, "endAt", ends_at);
    return patch;
}

cJSON *sandbox_resumption_json(const struct object *resource, instant ends_at)
{
    cJSON *patch = sandbox_change_json(resource, SANDBOX_RUNNING, ends_at);
    json_set_string(json_member(json_member(patch, "spec"), "sandbox"), "onTimeout", "Pause");
    return patch;
}

cJSON *sandbox_end_at_timeout_json(const struct object *resource)
{
    cJSON *patch = sandbox_change_json(resource, SANDBOX_RUNNING, 0);
    json_set_string(json_member(json_member(patch, "spec"), "sandbox"), "onTimeout", "End");
    return patch;
}
