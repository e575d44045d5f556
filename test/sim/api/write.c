/* Checks a write's preconditions and commits it, in the order of the real server's generic registry. */
#include "test/sim/api/write.h"

#include "base/text.h"
#include "test/sim/api/status.h"
#include "test/sim/api/strategy.h"

#define UNSET (-1)

static struct api_subject by_plural(const struct api_call *call, const char *name)
{
    return (struct api_subject){call->kind->group, call->kind->plural, name};
}

static struct api_subject by_kind(const struct api_call *call)
{
    return (struct api_subject){call->kind->group, call->kind->name, call->name};
}

static const char *metadata_text(const cJSON *json, const char *name)
{
    return json_string(json_at(json, "metadata", name), NULL);
}

static const struct api_object *find(const struct api_call *call, const char *name)
{
    return api_storage_get(call->storage, call->kind, call->namespace, name);
}

static int answer(const struct api_call *call, int status, const struct api_object *object)
{
    api_object_print(call->out, object, api_call_form(call, API_FORM_WHOLE), object->version);
    return status;
}

static const struct api_object *commit(const struct api_call *call, cJSON *draft, bool defaulted_on_read)
{
    cJSON *version = draft_string(call->arena, log_number(api_storage_version(call->storage) + 1).text);
    draft_put(draft_get(draft, "metadata"), "resourceVersion", version);
    const struct api_object *object = api_object_new(call->kind, draft, defaulted_on_read);
    api_storage_put(call->storage, object, call->author);
    return object;
}

static const struct api_object *commit_if_changed(const struct api_call *call, cJSON *draft,
                                                  const struct api_object *old)
{
    return !old->defaulted_on_read && draft_equal(draft, old->json) ? old : commit(call, draft, false);
}

/* Returns 0 if the body names the object that the path names. */
static int decode(const struct api_call *call, cJSON *draft)
{
    api_strategy_decode(call, draft);
    const char *name = metadata_text(draft, "name");
    if (!text_equal(metadata_text(draft, "namespace"), call->namespace))
        return api_status_failure(call->out, 400, "BadRequest",
                                  "the namespace of the provided object does not match the namespace sent on the "
                                  "request");
    if (!name)
        return api_status_not_modelled(call->out, "an object without a name");
    if (call->name && !text_equal(name, call->name))
        return api_status_failure(call->out, 400, "BadRequest",
                                  "the name of the object (%s) does not match the name on the URL (%s)", name,
                                  call->name);
    return 0;
}

static int create(const struct api_call *call, cJSON *draft)
{
    bool defaulted_on_read = api_strategy_create(call, draft);
    return answer(call, 201, commit(call, draft, defaulted_on_read));
}

int api_create(const struct api_call *call)
{
    cJSON *draft = draft_copy(call->arena, call->body);
    int refusal = decode(call, draft);
    if (refusal)
        return refusal;
    if (metadata_text(draft, "resourceVersion"))
        return api_status_failure(call->out, 500, NULL, "resourceVersion should not be set on objects to be created");
    const struct api_object *existing = find(call, metadata_text(draft, "name"));
    if (existing)
        return api_status_already_exists(call->out, by_plural(call, existing->name),
                                         json_at(existing->metadata, "deletionTimestamp") != NULL);
    return create(call, draft);
}

/* Whether only finalizers keep the object. */
static bool grace_is_over(const cJSON *json)
{
    return json_integer(json_at(json, "metadata", "deletionGracePeriodSeconds"), UNSET) == 0;
}

static int replace(const struct api_call *call, cJSON *draft, const struct api_object *old)
{
    const char *version = metadata_text(draft, "resourceVersion");
    const char *uid = metadata_text(draft, "uid");
    if (!version && !call->kind->unconditional_update)
        return api_status_invalid(call->out, by_plural(call, call->name), "metadata.resourceVersion",
                                  "Invalid value: 0: must be specified for an update");
    if (version && !text_equal(version, metadata_text(old->json, "resourceVersion")))
        return api_status_conflict(call->out, by_plural(call, call->name),
                                   "the object has been modified; please apply your changes to the latest version and "
                                   "try again");
    /* A custom resource's `status` takes no metadata from the body, so it cannot notice a wrong UID there. */
    if (uid && !text_equal(uid, old->uid) && !(call->subresource && call->kind->schema)) {
        AUTO_FREE char *cause = text_format("Invalid value: \"%s\": field is immutable", uid);
        return api_status_invalid(call->out, by_kind(call), "metadata.uid", cause);
    }
    draft = api_strategy_update(call, draft, old);
    if (!grace_is_over(draft) || json_at(draft, "metadata", "finalizers"))
        return answer(call, 200, commit_if_changed(call, draft, old));

    /* The last finalizer went. Only the writer sees the object without it. */
    const struct api_object *last = api_object_new(call->kind, draft, false);
    answer(call, 200, last);
    api_object_release(last);
    api_storage_remove(call->storage, old, call->author);
    return 200;
}

static int refuse_in_storage(const struct api_call *call, const char *field, const char *wanted, const char *found)
{
    const struct api_kind *kind = call->kind;
    return api_status_conflict(call->out, by_plural(call, call->name),
                               "StorageError: invalid object, Code: 4, Key: /registry/%s%s%s/%s%s%s, ResourceVersion: "
                               "0, AdditionalErrorMsg: Precondition failed: %s in precondition: %s, %s in object "
                               "meta: %s",
                               kind->schema ? kind->group : "", kind->schema ? "/" : "",
                               kind->is_node ? "minions" : kind->plural, call->namespace ? call->namespace : "",
                               call->namespace ? "/" : "", call->name, field, wanted, field, found);
}

int api_update(const struct api_call *call)
{
    cJSON *draft = draft_copy(call->arena, call->body);
    int refusal = decode(call, draft);
    if (refusal)
        return refusal;
    const struct api_object *old = find(call, call->name);
    const char *uid = metadata_text(draft, "uid");
    if (!old && !call->kind->create_on_update)
        return api_status_not_found(call->out, by_plural(call, call->name));
    if (uid && !text_equal(uid, old ? old->uid : ""))
        return refuse_in_storage(call, "UID", uid, old ? old->uid : "");
    return old ? replace(call, draft, old) : create(call, draft);
}

int api_patch(const struct api_call *call)
{
    const struct api_object *old = find(call, call->name);
    if (!old)
        return api_status_not_found(call->out, by_plural(call, call->name));
    cJSON *draft = draft_copy(call->arena, old->json);
    draft_merge(call->arena, draft, call->body);
    int refusal = decode(call, draft);
    return refusal ? refusal : replace(call, draft, old);
}

static int check_preconditions(const struct api_call *call, const struct api_object *old)
{
    const char *uid = json_string(json_at(call->body, "preconditions", "uid"), NULL);
    const char *version = json_string(json_at(call->body, "preconditions", "resourceVersion"), NULL);
    const char *stored = metadata_text(old->json, "resourceVersion");
    if (uid && !text_equal(uid, old->uid))
        return api_status_conflict(call->out, by_kind(call),
                                   "the UID in the precondition (%s) does not match the UID in record (%s). The object "
                                   "might have been deleted and then recreated",
                                   uid, old->uid);
    if (version && !text_equal(version, stored))
        return api_status_conflict(call->out, by_kind(call),
                                   "the ResourceVersion in the precondition (%s) does not match the ResourceVersion in "
                                   "record (%s). The object might have been modified",
                                   version, stored);
    return 0;
}

/* A policy replaces the garbage collector's finalizer. Without one, the finalizers stay as they are. */
static void apply_propagation(const struct api_call *call, cJSON *metadata)
{
    const char *policy = json_string(json_at(call->body, "propagationPolicy"), NULL);
    if (!policy || call->kind->ignores_propagation)
        return;
    const char *wanted = text_equal(policy, "Orphan")       ? "orphan"
                         : text_equal(policy, "Foreground") ? "foregroundDeletion"
                                                            : NULL;
    cJSON *finalizers = draft_new(call->arena, cJSON_Array);
    json_for_each(finalizer, draft_get(metadata, "finalizers")) {
        const char *name = json_string(finalizer, "");
        if (text_equal(name, wanted))
            wanted = NULL;
        else if (text_list_has("orphan,foregroundDeletion", name))
            continue;
        draft_append(finalizers, draft_copy(call->arena, finalizer));
    }
    if (wanted)
        draft_append(finalizers, draft_string(call->arena, wanted));
    draft_put(metadata, "finalizers", finalizers->child ? finalizers : NULL);
}

static void mark_deleting(const struct api_call *call, cJSON *metadata, instant deadline, int64_t grace)
{
    int64_t generation = json_integer(json_at(metadata, "generation"), 0);
    if (generation && !json_at(metadata, "deletionTimestamp"))
        draft_put(metadata, "generation", draft_integer(call->arena, generation + 1));
    draft_put(metadata, "deletionTimestamp", draft_string(call->arena, time_format_seconds(deadline).text));
    draft_put(metadata, "deletionGracePeriodSeconds", draft_integer(call->arena, grace));
}

/* No kubelet has to stop a Pod that has no node or has ended. */
static int64_t first_grace(const cJSON *pod, int64_t asked)
{
    const char *phase = json_string(json_at(pod, "status", "phase"), "");
    if (!*json_string(json_at(pod, "spec", "nodeName"), "") || text_equal(phase, "Succeeded") ||
        text_equal(phase, "Failed"))
        return 0;
    return asked != UNSET ? asked : json_integer(json_at(pod, "spec", "terminationGracePeriodSeconds"), 0);
}

/* A later delete can only shorten a Pod's grace period, which still counts from the first. False if it does not. */
static bool mark_pod_deleting(const struct api_call *call, cJSON *pod)
{
    cJSON *metadata = draft_get(pod, "metadata");
    instant now = clock_wall(call->process);
    int64_t asked = json_integer(json_at(call->body, "gracePeriodSeconds"), UNSET);
    int64_t running = json_integer(json_at(metadata, "deletionGracePeriodSeconds"), UNSET);
    if (running == UNSET) {
        int64_t grace = first_grace(pod, asked);
        mark_deleting(call, metadata, now + grace * SECOND, grace);
        return true;
    }
    if (asked == UNSET || asked >= running)
        return false;
    instant deadline = json_time(json_at(metadata, "deletionTimestamp")) - (running - asked) * SECOND;
    mark_deleting(call, metadata, MAX(deadline, now), deadline < now ? MIN(asked, 1) : asked);
    return true;
}

int api_delete(const struct api_call *call)
{
    const struct api_object *object = find(call, call->name);
    if (!object)
        return api_status_not_found(call->out, by_plural(call, call->name));
    int refusal = check_preconditions(call, object);
    if (refusal)
        return refusal;

    cJSON *draft = draft_copy(call->arena, object->json);
    cJSON *metadata = draft_get(draft, "metadata");
    bool graceful = call->kind->is_pod && !grace_is_over(draft);
    if (graceful && !mark_pod_deleting(call, draft))
        return answer(call, 200, object);
    apply_propagation(call, metadata);
    bool held = draft_get(metadata, "finalizers") != NULL;
    if (held && !draft_get(metadata, "deletionTimestamp"))
        mark_deleting(call, metadata, clock_wall(call->process), 0);
    if (graceful || held)
        object = commit_if_changed(call, draft, object);
    if (held || (graceful && !grace_is_over(draft)))
        return answer(call, 200, object);

    /* When a policy takes the last finalizer away, the real server loses the precondition's version, and refuses. */
    if (!graceful && json_at(object->metadata, "finalizers") && json_at(call->body, "preconditions", "resourceVersion"))
        return refuse_in_storage(call, "ResourceVersion", "", log_number(object->version).text);
    api_storage_remove(call->storage, object, call->author);
    if (!call->kind->is_pod && !call->kind->is_claim)
        return api_status_deleted(call->out, by_plural(call, call->name), object->uid);
    api_object_print(call->out, object, api_call_form(call, API_FORM_WHOLE), api_storage_version(call->storage));
    return 200;
}

static void mark_scheduled(const struct api_call *call, cJSON *pod)
{
    struct draft_arena *arena = call->arena;
    cJSON *conditions =
        draft_member(arena, draft_member(arena, pod, "status", cJSON_Object), "conditions", cJSON_Array);
    cJSON *condition = conditions->child;
    while (condition && !text_equal(json_string(json_at(condition, "type"), ""), "PodScheduled"))
        condition = condition->next;
    if (!condition)
        draft_append(conditions, condition = draft_new(arena, cJSON_Object));
    condition->child = NULL;
    draft_put(condition, "type", draft_string(arena, "PodScheduled"));
    draft_put(condition, "status", draft_string(arena, "True"));
    draft_put(condition, "lastTransitionTime",
              draft_string(arena, time_format_seconds(clock_wall(call->process)).text));
}

int api_bind(const struct api_call *call)
{
    const struct api_object *old = find(call, call->name);
    if (!old)
        return api_status_not_found(call->out, by_plural(call, call->name));
    struct api_subject subject = {"", "pods/binding", call->name};
    const char *node = json_string(json_at(old->json, "spec", "nodeName"), "");
    if (metadata_text(call->body, "uid") || metadata_text(call->body, "resourceVersion"))
        return api_status_not_modelled(call->out, "a binding with preconditions");
    if (json_at(old->metadata, "deletionTimestamp"))
        return api_status_conflict(call->out, subject, "pod %s is being deleted, cannot be assigned to a host",
                                   call->name);
    if (*node)
        return api_status_conflict(call->out, subject, "pod %s is already assigned to node \"%s\"", call->name, node);
    cJSON *pod = draft_copy(call->arena, old->json);
    draft_put(draft_get(pod, "spec"), "nodeName", draft_copy(call->arena, json_at(call->body, "target", "name")));
    mark_scheduled(call, pod);
    commit(call, pod, false);
    return api_status_created(call->out);
}
