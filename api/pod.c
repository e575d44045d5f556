#include "api/pod.h"

#include "api/names.h"
#include "api/probe.h"
#include "base/shared_text.h"
#include "base/text.h"

#include <stdio.h>

static const char *member_text(const cJSON *json, const char *name)
{
    return json_string(json_at(json, name), "");
}

static const cJSON *find_condition(const cJSON *status, const char *type)
{
    json_for_each(condition, json_at(status, "conditions")) {
        if (text_equal(member_text(condition, "type"), type))
            return condition;
    }
    return NULL;
}

/* A condition's reason may hold only these, and the kubelet's is not always so tidy. */
static bool is_one_word(const char *reason)
{
    return *reason && !reason[strspn(reason, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")];
}

/* Keeps the first problem that is found, and takes `message` over. */
static void note_problem(struct pod *pod, const char *reason, char *message)
{
    if (!pod->problem)
        pod->problem = cause_new(is_one_word(reason) ? reason : "PodFailed", message);
    free(message);
}

static void note_exit(struct pod *pod, const char *container, const cJSON *exit)
{
    const char *reason = member_text(exit, "reason");
    /* Only the runtime's message is passed on. Any other is the app's last output, which may hold users' data. */
    bool from_runtime = text_equal(reason, "StartError") || text_equal(reason, "ContainerCannotRun");
    note_problem(pod, text_equal(reason, "Error") || text_equal(reason, "Completed") ? "ContainerExited" : reason,
                 text_format("container %s exited with code %d%s%s", container, json_int(json_at(exit, "exitCode"), 0),
                             from_runtime ? ": " : "", from_runtime ? member_text(exit, "message") : ""));
}

static void decode_container(struct pod *pod, const cJSON *container, bool init)
{
    const cJSON *waiting = json_at(container, "state", "waiting");
    const cJSON *exit = json_at(container, "state", "terminated");
    const cJSON *last_exit = json_at(container, "lastState", "terminated");
    const char *reason = member_text(waiting, "reason");
    int restarts = json_int(json_at(container, "restartCount"), 0);
    pod->restarts = (int)MIN((int64_t)pod->restarts + MAX(restarts, 0), INT32_MAX);
    if (!init && !json_at(container, "state", "running"))
        pod->running = false;
    if (*reason && !text_equal(reason, "ContainerCreating") && !text_equal(reason, "PodInitializing"))
        note_problem(pod, reason, text_copy(member_text(waiting, "message")));
    else if (exit && (!init || json_int(json_at(exit, "exitCode"), 0)))
        note_exit(pod, member_text(container, "name"), exit);
    else if (last_exit && !exit && !json_is_true(json_at(container, "ready")))
        note_exit(pod, member_text(container, "name"), last_exit);
}

/* Why the scheduler has found no node for it, or "". */
static const char *scheduling_failure(const cJSON *status)
{
    const cJSON *scheduled = find_condition(status, "PodScheduled");
    return text_equal(member_text(scheduled, "status"), "False") ? member_text(scheduled, "message") : "";
}

/* Every spare waits for its volume at first, so that is no problem yet. */
static void decode_volume(struct pod *pod, const cJSON *json)
{
    const cJSON *annotations = json_at(json, "metadata", "annotations");
    const char *name = member_text(annotations, ANNOTATION_VOLUME);
    if (!*name)
        return;
    struct object_key key = object_key(pod->object.namespace, name);
    const char *hash = member_text(annotations, ANNOTATION_VOLUME_SPEC);
    const char *failure = scheduling_failure(json_at(json, "status"));
    struct pod_volume *volume = memory_zeroed(sizeof *volume + strlen(key.text) + strlen(hash) + strlen(failure) + 3);
    char *cursor = (char *)(volume + 1);
    volume->key = text_place(&cursor, key.text);
    volume->name = object_key_name(volume->key);
    volume->spec_hash = *hash ? text_place(&cursor, hash) : NULL;
    volume->wait = strcasestr(failure, "PersistentVolumeClaim") ? text_place(&cursor, failure) : NULL;
    pod->volume = volume;
}

static struct pod_agent *decode_agent(const cJSON *metadata)
{
    const char *text = member_text(json_at(metadata, "annotations"), ANNOTATION_AGENT);
    if (!*text)
        return NULL;
    struct pod_agent *agent = memory_zeroed(sizeof *agent + strlen(text) + 1);
    char *rest = memcpy(agent + 1, text, strlen(text) + 1);
    agent->container = strsep(&rest, "/");
    agent->secret_id = rest ? strsep(&rest, "/") : "";
    agent->nonce = rest ? rest : "";
    return agent;
}

static void decode_status(struct pod *pod, const cJSON *status)
{
    const char *phase = member_text(status, "phase");
    const cJSON *containers = json_at(status, "containerStatuses");
    const cJSON *scheduled = find_condition(status, "PodScheduled");
    const cJSON *ready = find_condition(status, "Ready");
    pod->ip = json_copy_string(json_at(status, "podIP"));
    pod->stopped = text_equal(phase, "Failed") || text_equal(phase, "Succeeded");
    pod->running = json_first(containers) != NULL;
    pod->ready = text_equal(member_text(ready, "status"), "True");
    pod->readiness_changed_at = json_time(json_at(ready, "lastTransitionTime"));

    if (pod->stopped && *member_text(status, "reason"))
        note_problem(pod, member_text(status, "reason"), text_copy(member_text(status, "message")));
    if (*scheduling_failure(status) && !(pod->volume && pod->volume->wait))
        note_problem(pod, member_text(scheduled, "reason"), text_copy(scheduling_failure(status)));
    json_for_each(container, json_at(status, "initContainerStatuses"))
        decode_container(pod, container, true);
    json_for_each(container, containers)
        decode_container(pod, container, false);
}

static void decode_deletion(struct pod *pod, const cJSON *json)
{
    int grace = json_int(json_at(json, "metadata", "deletionGracePeriodSeconds"), 0);
    pod->grace_seconds = MAX(grace, 0);
    pod->deleted_at = json_time(json_at(json, "metadata", "deletionTimestamp")) - pod->grace_seconds * SECOND;
    const struct container *container = pod->containers.all;
    json_for_each(spec, json_at(json, "spec", "containers")) {
        int sleep = json_int(json_at(spec, "lifecycle", "preStop", "sleep", "seconds"), 0);
        if (container++->own && sleep > 0 && (!pod->sleep_seconds || sleep < pod->sleep_seconds))
            pod->sleep_seconds = sleep;
    }
}

static bool decode(struct object *object, const cJSON *json, struct error *error)
{
    struct pod *pod = (struct pod *)object;
    const cJSON *metadata = json_at(json, "metadata");
    const cJSON *labels = json_at(metadata, "labels");
    const char *stamp = json_string(json_at(metadata, "annotations", ANNOTATION_UID), NULL);
    pod->stamped = text_equal(stamp, object->uid);
    pod->foreign_uid = pod->stamped ? NULL : text_share(stamp);
    pod->port = port_annotation(metadata);
    pod->http2 = http2_annotation(metadata);
    pod->node = text_share(json_string(json_at(json, "spec", "nodeName"), NULL));
    pod->marks = marks_decode(metadata);
    pod->pool_key = text_share(object_key(object->namespace, member_text(labels, LABEL_POOL)).text);
    pod->owner_uid = text_share(object_owner_uid(json, &pool_type));
    pod->has_attempts = json_at(labels, LABEL_HAS_ATTEMPTS) != NULL;
    snprintf(pod->revision, sizeof pod->revision, "%s", member_text(labels, LABEL_REVISION));
    pod->agent = decode_agent(metadata);
    decode_volume(pod, json);
    decode_status(pod, json_at(json, "status"));
    containers_decode(&pod->containers, json);
    if (object->deleting)
        decode_deletion(pod, json);
    bool decoded = ledger_decode(&pod->ledger, metadata, error);

    pod->awaits_probe = !pod->ready && pod->running && pod->ip && !pod->restarts && pod->readiness_changed_at &&
                        probe_deciding_container(json_at(json, "spec"));
    if (pod->awaits_probe && pod->ledger.probed == pod->readiness_changed_at)
        pod->ready = true;
    pod->ready = pod->ready && pod->ip && !pod->stopped;
    return decoded;
}

static void destroy(struct object *object)
{
    struct pod *pod = (struct pod *)object;
    text_unshare(pod->pool_key);
    text_unshare(pod->owner_uid);
    text_unshare(pod->node);
    text_unshare(pod->foreign_uid);
    free(pod->ip);
    free(pod->problem);
    free(pod->volume);
    free(pod->agent);
    ledger_destroy(&pod->ledger);
    containers_destroy(&pod->containers);
}

const struct object_type pod_type = {"v1", "Pod", "pods", sizeof(struct pod), decode, destroy};

bool pod_is_instance_of(const struct pod *pod, const struct pool *pool)
{
    return text_equal(pod->owner_uid, pool->object.uid) && text_equal(pod->pool_key, pool->object.key);
}

/* A pod is made with its Pool's UID in the annotation, because its own is not known yet. */
bool pod_is_copy(const struct pod *pod, const struct pool *pool)
{
    return !pod->owner_uid && pod->foreign_uid && !text_equal(pod->foreign_uid, pool->object.uid);
}

bool pod_is_leaving(const struct pod *pod)
{
    return pod->object.deleting || pod->ledger.state == INSTANCE_DRAINING;
}

bool pod_takes_requests(const struct pod *pod)
{
    return pod->ready && !pod->object.deleting && !pod->volume &&
           (pod->ledger.state == INSTANCE_IDLE || pod->ledger.state == INSTANCE_BUSY);
}

int pod_port(const struct pod *pod, const struct pool *pool)
{
    return pod->port && !text_equal(pod->revision, pool->revision) ? pod->port : pool->port;
}

bool pod_speaks_http2(const struct pod *pod, const struct pool *pool)
{
    return pod->port && !text_equal(pod->revision, pool->revision) ? pod->http2 : pool->gateway.http2;
}

const char *pod_pool_key(const void *pod)
{
    return ((const struct pod *)pod)->pool_key;
}

const char *pod_volume_key(const void *pod)
{
    const struct pod_volume *volume = ((const struct pod *)pod)->volume;
    return volume ? volume->key : NULL;
}
