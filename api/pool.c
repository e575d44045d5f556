#include "api/pool.h"

#include "api/names.h"
#include "api/probe.h"
#include "api/public_key.h"
#include "base/text.h"

#include <stdio.h>

/* Far above any cluster's size, and low enough for sums and products of counts to fit an int. */
#define COUNT_LIMIT 1000000

/* Reads one section of the spec, and remembers the first field that is wrong. */
struct section {
    const cJSON *json;
    const char *path;
    struct error *error;
    bool failed;
};

static duration read_duration(struct section *section, const char *name, duration value)
{
    if (!json_duration(json_at(section->json, name), &value) && !section->failed)
        section->failed = !error_set(section->error, "%s.%s is not a duration", section->path, name);
    return value;
}

static int read_count(struct section *section, const char *name, int fallback, int least)
{
    int value = json_int(json_at(section->json, name), fallback);
    if (value < least && !section->failed)
        section->failed = !error_set(section->error, "%s.%s must be at least %d", section->path, name, least);
    return MIN(value, COUNT_LIMIT);
}

/* One member of each item of an array. */
static char **pluck(const cJSON *array, const char *name)
{
    char **strings = memory_new_array(char *, (size_t)cJSON_GetArraySize(array) + 1);
    size_t count = 0;
    json_for_each(item, array)
        strings[count++] = text_copy(json_string(json_at(item, name), ""));
    return strings;
}

int port_annotation(const cJSON *metadata)
{
    int64_t port = 0;
    text_to_integer(json_string(json_at(metadata, "annotations", ANNOTATION_PORT), ""), &port);
    return port > 0 && port <= 65535 ? (int)port : 0;
}

bool http2_annotation(const cJSON *metadata)
{
    return json_is(json_at(metadata, "annotations", ANNOTATION_PROTOCOL), "H2C");
}

static bool runs_container(const cJSON *pod_spec, const char *name)
{
    return item_named(json_at(pod_spec, "containers"), name) ||
           json_is(json_at(item_named(json_at(pod_spec, "initContainers"), name), "restartPolicy"), "Always");
}

static bool decode_app(struct pool *pool, const cJSON *spec, struct error *error)
{
    if (!json_first(json_at(spec, "appContainers")))
        return true;
    pool->app_containers = json_copy_strings(json_at(spec, "appContainers"));
    for (char **name = pool->app_containers; *name; name++) {
        if (!runs_container(json_at(spec, "template", "spec"), *name))
            return error_set(error, "spec.appContainers: the template has no container or native sidecar \"%s\"",
                             *name);
    }
    return true;
}

static bool decode_template(struct pool *pool, const cJSON *template, struct error *error)
{
    const cJSON *pod_spec = json_at(template, "spec");
    if (!template_valid(template, error))
        return false;
    pool->template = json_print(template);
    memcpy(pool->revision, sha256_hex(slice_of(pool->template)).text, REVISION_SIZE - 1);
    probe_decode(&pool->probe, pod_spec);
    return true;
}

static bool decode_scaling(struct pool_scaling *scaling, const cJSON *spec, struct error *error)
{
    struct section section = {json_at(spec, "scaling"), "spec.scaling", error};
    bool keyed = json_at(spec, "keys") != NULL;
    scaling->min_instances = read_count(&section, "minInstances", 0, 0);
    scaling->max_instances = read_count(&section, "maxInstances", 100, scaling->min_instances);
    scaling->max_instance_load = read_count(&section, "maxInstanceLoad", keyed ? 0 : 10, keyed ? 0 : 1);
    scaling->scale_down_delay = read_duration(&section, "scaleDownDelay", 45 * SECOND);
    scaling->scale_to_zero_after = read_duration(&section, "scaleToZeroAfter", 5 * MINUTE);
    scaling->drain_timeout = read_duration(&section, "drainTimeout", 5 * MINUTE);
    struct section warm = {json_at(section.json, "warm"), "spec.scaling.warm", error, section.failed};
    scaling->warm_min = read_count(&warm, "min", 0, 0);
    scaling->warm_max = MAX(read_count(&warm, "max", 0, 0), scaling->warm_min);
    return !warm.failed;
}

static bool decode_rollout(struct pool_rollout *rollout, const cJSON *spec, struct error *error)
{
    struct section section = {json_at(spec, "rollout"), "spec.rollout", error};
    rollout->delay = read_duration(&section, "delay", 0);
    rollout->progress_deadline = read_duration(&section, "progressDeadline", 10 * MINUTE);
    rollout->busy_deadline = read_duration(&section, "busyDeadline", NEVER);
    rollout->history_limit = read_count(&section, "historyLimit", 10, 0);
    return !section.failed;
}

static bool decode_disruption(struct pool_disruption *disruption, const cJSON *spec, struct error *error)
{
    struct section section = {json_at(spec, "disruption"), "spec.disruption", error};
    disruption->present = section.json != NULL;
    disruption->protect_busy = json_is_true(json_at(section.json, "protectBusy"));
    disruption->deadline = read_duration(&section, "deadline", 30 * MINUTE);
    return !section.failed;
}

static bool decode_keys(struct pool *pool, const cJSON *spec, struct error *error)
{
    struct pool_keys *keys = &pool->keys;
    struct section section = {json_at(spec, "keys"), "spec.keys", error};
    keys->present = section.json != NULL;
    keys->create_on_request = !json_is(json_at(section.json, "create"), "Never") && !json_at(spec, "sandbox");
    keys->per_instance = MIN(read_count(&section, "perInstance", 1, 1), 1000);
    keys->max_pending = read_count(&section, "maxPending", 1000, 0);
    keys->idle_timeout = read_duration(&section, "idleTimeout", 3 * MINUTE);
    keys->max_lifetime = read_duration(&section, "maxLifetime", NEVER);
    keys->failover_after = read_duration(&section, "failoverAfter", NEVER);
    if (json_at(section.json, "close"))
        keys->close_window = read_duration(&section, "closeWindow", 10 * SECOND);
    if (section.failed)
        return false;
    if (!keys->idle_timeout || !keys->max_lifetime)
        return error_set(error, "spec.keys.%s must be above zero", keys->idle_timeout ? "maxLifetime" : "idleTimeout");
    if (keys->per_instance > 1 && !pool->reuse)
        return error_set(error, "spec.keys.perInstance above 1 needs spec.reuse");
    return handler_decode(&keys->construct, json_at(section.json, "construct"), spec, "spec.keys.construct", error) &&
           handler_decode(&keys->close, json_at(section.json, "close"), spec, "spec.keys.close", error) &&
           handler_decode(&keys->idle_check, json_at(section.json, "idleCheck"), spec, "spec.keys.idleCheck", error);
}

static bool decode_volume(struct pool *pool, const cJSON *spec, struct error *error)
{
    struct pool_volume *volume = &pool->keys.volume;
    struct section section = {json_at(spec, "keys", "volume"), "spec.keys.volume", error};
    if (!section.json)
        return true;
    const cJSON *claim = json_at(section.json, "claim");
    volume->name = json_copy_string(json_at(section.json, "name"));
    volume->retain_for = read_duration(&section, "retainFor", NEVER);
    if (section.failed)
        return false;
    if (!volume->name || !cJSON_IsObject(claim))
        return error_set(error, "spec.keys.volume.%s is missing", volume->name ? "claim" : "name");
    if (!volume->retain_for)
        return error_set(error, "spec.keys.volume.retainFor must be above zero");
    if (pool->reuse || pool->keys.failover_after != NEVER)
        return error_set(error, "spec.keys.volume does not go with %s",
                         pool->reuse ? "spec.reuse" : "spec.keys.failoverAfter");
    if (json_at(claim, "volumeName"))
        return error_set(error, "spec.keys.volume.claim.volumeName would give every key the same disk");
    volume->spec = json_print(claim);
    memcpy(volume->spec_hash, sha256_hex(slice_of(volume->spec)).text, REVISION_SIZE - 1);
    return template_takes_volume(json_at(spec, "template"), volume->name, error);
}

static bool decode_tasks(struct pool *pool, const cJSON *spec, struct error *error)
{
    struct pool_tasks *tasks = &pool->tasks;
    struct section section = {json_at(spec, "tasks"), "spec.tasks", error};
    if (!section.json)
        return true;
    const cJSON *handlers = json_at(section.json, "handlers");
    tasks->present = true;
    tasks->per_instance = MIN(read_count(&section, "perInstance", 1, 1), 1000);
    tasks->queues = pluck(json_at(section.json, "queues"), "name");
    tasks->handlers = memory_new_array(struct handler, (size_t)cJSON_GetArraySize(handlers));
    json_for_each(handler, handlers) {
        AUTO_FREE char *field = text_format("spec.tasks.handlers[%zu]", tasks->handler_count);
        if (!handler_decode(&tasks->handlers[tasks->handler_count++], handler, spec, field, error))
            return false;
    }
    if (!tasks->handler_count)
        return error_set(error, "spec.tasks.handlers is empty");
    if (tasks->per_instance > 1 && !pool->reuse && !pool->keys.present)
        return error_set(error, "spec.tasks.perInstance above 1 needs spec.reuse or spec.keys");
    return !section.failed;
}

static bool decode_gateway(struct pool *pool, const cJSON *spec, struct error *error)
{
    struct pool_gateway *gateway = &pool->gateway;
    struct section section = {json_at(spec, "gateway"), "spec.gateway", error};
    /* The sandbox API holds requests too, with or without this section. */
    gateway->hold_timeout = read_duration(&section, "holdTimeout", MINUTE);
    gateway->max_held = read_count(&section, "maxHeld", 1000, 0);
    if (!section.json)
        return true;
    const cJSON *from = json_at(section.json, "key", "from");
    *gateway = (struct pool_gateway){
        .present = true,
        .hold_timeout = gateway->hold_timeout,
        .max_held = gateway->max_held,
        /* Anything unknown must not open the pool to everyone. */
        .token_auth = !json_is(json_at(section.json, "auth", "mode"), "None"),
        .public_keys = pluck(json_at(section.json, "auth", "publicKeys"), "pem"),
        .route_by_host = json_is(json_at(section.json, "route"), "Host"),
        .http2 = json_is(json_at(section.json, "protocol"), "H2C"),
        .strip_prefix = !cJSON_IsFalse(json_at(section.json, "stripPrefix")),
        .keep_key = json_is_true(json_at(section.json, "keepKey")),
        .key_from = json_is(from, "Path")        ? KEY_FROM_PATH
                    : json_is(from, "Subdomain") ? KEY_FROM_SUBDOMAIN
                    : json_is(from, "Header")    ? KEY_FROM_HEADER
                                                 : KEY_FROM_NONE,
        .key_header = json_copy_string(json_at(section.json, "key", "name")),
        .passive_prefixes = pluck(json_at(section.json, "passivePaths"), "prefix"),
    };
    gateway->max_concurrency = read_count(&section, "maxConcurrency", 0, 0);
    bool only_other_ports = !pool->port && json_at(spec, "sandbox") && json_first(json_at(section.json, "ports"));
    if ((pool->port < 1 || pool->port > 65535) && !only_other_ports)
        return error_set(error, "spec.gateway needs spec.port");
    if ((gateway->key_from != KEY_FROM_NONE) != pool->keys.present)
        return error_set(error, "spec.gateway.key.from must be None exactly when there is no spec.keys");
    if (gateway->key_from == KEY_FROM_HEADER && !gateway->key_header)
        return error_set(error, "spec.gateway.key.name is missing");
    if (gateway->key_from == (gateway->route_by_host ? KEY_FROM_PATH : KEY_FROM_SUBDOMAIN))
        return error_set(error, "spec.gateway.key.from does not fit spec.gateway.route");
    if (section.failed || !pool_web_decode(&gateway->web, section.json, error))
        return false;
    if (gateway->token_auth && !gateway->public_keys[0] && !gateway->web.issuer_count)
        return error_set(error, "spec.gateway.auth.publicKeys is empty, and there are no issuers");
    return !gateway->token_auth || public_keys_check(gateway->public_keys, error);
}

static bool check_sandbox(const struct pool *pool, struct error *error)
{
    if (pool->sandbox.present && (!pool->keys.present || pool->reuse))
        return error_set(error, "spec.sandbox needs spec.keys, and does not go with spec.reuse");
    bool in_app = !pool->app_containers;
    for (char **name = pool->app_containers; name && *name; name++)
        in_app |= text_equal(*name, pool->sandbox.container);
    /* Or its restart would go unnoticed, and the sandbox would go on without its files. */
    if (pool->sandbox.present && !in_app)
        return error_set(error, "spec.appContainers must have the sandbox's container \"%s\"", pool->sandbox.container);
    if (pool->sandbox.present && pool->gateway.max_concurrency)
        return error_set(error, "spec.gateway.maxConcurrency does not go with spec.sandbox");
    return !pool->sandbox.present || pool->keys.idle_check.kind == HANDLER_NONE ||
           error_set(error, "spec.keys.idleCheck does not go with spec.sandbox");
}

static void decode_status(struct pool_status *status, const cJSON *object)
{
    const cJSON *json = json_at(object, "status");
    status->observed_generation = json_integer(json_at(json, "observedGeneration"), 0);
    status->counts = (struct pool_counts){
        .instances = json_int(json_at(json, "instances"), 0),
        .ready = json_int(json_at(json, "ready"), 0),
        .idle = json_int(json_at(json, "idle"), 0),
        .busy = json_int(json_at(json, "busy"), 0),
        .draining = json_int(json_at(json, "draining"), 0),
        .resources = json_int(json_at(json, "resources"), 0),
        .desired = json_int(json_at(json, "desired"), 0),
    };
    status->waiting.keys = json_int(json_at(json, "waitingKeys"), 0);
    status->waiting.tasks = json_int(json_at(json, "queuedTasks"), 0);
    status->has_selector = json_at(json, "selector") != NULL;
    status->load = strtod(json_string(json_at(json, "load"), "0"), NULL);
    snprintf(status->revision, REVISION_SIZE, "%s", json_string(json_at(json, "revision"), ""));
    snprintf(status->ready_revision, REVISION_SIZE, "%s", json_string(json_at(json, "readyRevision"), ""));
    status->rollout_started_at = json_time(json_at(json, "rollout", "startedAt"));
    status->rollout_stepped_at = json_time(json_at(json, "rollout", "lastStepAt"));
    condition_decode(&status->ready, object, "Ready");
    condition_decode(&status->available, object, "Available");
    condition_decode(&status->progressing, object, "Progressing");
    condition_decode(&status->rolled_out, object, "RolledOut");
    condition_decode(&status->disruption_ready, object, "DisruptionReady");
}

static bool decode(struct object *object, const cJSON *json, struct error *error)
{
    struct pool *pool = (struct pool *)object;
    const cJSON *spec = json_at(json, "spec");
    decode_status(&pool->status, json);
    json_for_each(finalizer, json_at(json, "metadata", "finalizers"))
        pool->orphans |= json_is(finalizer, "orphan");
    if (!text_is_dns_label(slice_of(object->name)))
        return error_set(error, "metadata.name must be a DNS label");
    pool->port = json_int(json_at(spec, "port"), 0);
    pool->reuse = json_is_true(json_at(spec, "reuse"));
    pool->managed_network_policy = !json_is(json_at(spec, "networkPolicy"), "None");
    /* This comes first, so that the sandboxes of an invalid Pool are not taken to have ended. */
    return pool_sandbox_decode(&pool->sandbox, spec, error) &&
           decode_template(pool, json_at(spec, "template"), error) && decode_app(pool, spec, error) &&
           decode_scaling(&pool->scaling, spec, error) && decode_disruption(&pool->disruption, spec, error) &&
           decode_rollout(&pool->rollout, spec, error) && decode_keys(pool, spec, error) &&
           decode_volume(pool, spec, error) && decode_tasks(pool, spec, error) && decode_gateway(pool, spec, error) &&
           check_sandbox(pool, error);
}

static void destroy(struct object *object)
{
    struct pool *pool = (struct pool *)object;
    free(pool->template);
    strings_free(pool->app_containers);
    free(pool->probe.path);
    handler_destroy(&pool->keys.construct);
    handler_destroy(&pool->keys.close);
    handler_destroy(&pool->keys.idle_check);
    free(pool->keys.volume.name);
    free(pool->keys.volume.spec);
    for (size_t i = 0; i < pool->tasks.handler_count; i++)
        handler_destroy(&pool->tasks.handlers[i]);
    free(pool->tasks.handlers);
    strings_free(pool->tasks.queues);
    free(pool->gateway.key_header);
    strings_free(pool->gateway.public_keys);
    strings_free(pool->gateway.passive_prefixes);
    pool_web_destroy(&pool->gateway.web);
    pool_sandbox_destroy(&pool->sandbox);
    condition_destroy(&pool->status.ready);
    condition_destroy(&pool->status.available);
    condition_destroy(&pool->status.progressing);
    condition_destroy(&pool->status.rolled_out);
    condition_destroy(&pool->status.disruption_ready);
}

const struct object_type pool_type = {BERTH_API_VERSION, "Pool", "pools", sizeof(struct pool), decode, destroy};

const char *pool_cannot_route(const struct pool *pool, const char *key)
{
    struct slice text = slice_of(key);
    enum key_source from = pool->gateway.key_from;
    if (from == KEY_FROM_SUBDOMAIN && !text_is_dns_label(text))
        return "the Pool takes keys from a subdomain, so spec.key must be a DNS label in lower case";
    if (from == KEY_FROM_PATH && (text_equal(key, ".") || text_equal(key, "..")))
        return "the Pool takes keys from the path, where . and .. are not keys";
    if (from == KEY_FROM_HEADER && text.length && (key[0] == ' ' || key[text.length - 1] == ' '))
        return "the Pool takes keys from a header, so spec.key cannot begin or end with a space";
    return NULL;
}

const struct handler *pool_task_handler(const struct pool *pool, const char *name)
{
    for (size_t i = 0; i < pool->tasks.handler_count; i++) {
        if (!name || text_equal(pool->tasks.handlers[i].name, name))
            return &pool->tasks.handlers[i];
    }
    return NULL;
}
