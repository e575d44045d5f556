/* Writes each Pod's annotation of attempts, and reads those that earlier leaders wrote. */
#include "controller/task/pod_notes.h"

#include "api/names.h"
#include "base/log.h"
#include "base/text.h"

#define LASTING (2 * SECOND)
#define WRITE_INTERVAL SECOND
#define RETRY_DELAY (30 * SECOND)
/* No Task starts in a pool until its notes are known, so reading them has a time limit. */
#define READ_PATIENCE (30 * SECOND)
/* A Pod's annotations end at 256 KiB. The claims come first, and 16 KiB stay for the last claim and for all the rest.
 */
#define SIZE_LIMIT ((size_t)(256 - 16) * 1024 - (size_t)LEDGER_CLAIMS_LIMIT)
/* Earlier versions wrote this much. */
#define READ_LIMIT ((size_t)64 * 1024)

struct pod_notes {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct pod_notes_callbacks callbacks;
    struct map pods;     /* by UID */
    struct map readings; /* by pool key */
    struct informer_subscription pod_events;
    bool flushing;
};

/* A Pod that has notes, or should have. */
struct noted_pod {
    struct map_node node;
    struct pod_notes *notes;
    char *uid;
    struct list list;
    char *shown; /* its annotation, or NULL; after a failed write, what that write was to leave */
    struct timer timer;
    struct kube_call *write;
    bool changed, write_failed;
    bool distrusted; /* `shown` may be wrong */
};

struct pod_note {
    struct list_node node;
    struct noted_pod *pod;
    cJSON *json;
    instant due_at; /* monotonic */
};

/* One pool's Pods whose notes have yet to arrive. */
struct notes_reading {
    struct map_node node;
    struct pod_notes *notes;
    char *pool_key;
    struct list fetches;
};

struct notes_fetch {
    struct list_node node;
    struct kube_call *call;
    char *uid;
};

static void noted_pod_free(struct noted_pod *pod)
{
    map_remove(&pod->notes->pods, &pod->node);
    kube_call_cancel(pod->write);
    timer_stop(&pod->timer);
    free(pod->shown);
    free(pod->uid);
    free(pod);
}

static void review_soon(struct noted_pod *pod)
{
    pod->changed = true;
    if (!pod->write && !timer_active(&pod->timer))
        timer_start(&pod->timer, pod->notes->flushing ? 0 : WRITE_INTERVAL);
}

/* The annotation as it should be now, or NULL. Says whether a note is left out because it is too young. */
static char *annotation_of(const struct noted_pod *pod, bool *more_to_come)
{
    AUTO_BUFFER struct buffer text = {0};
    *more_to_come = false;
    list_for_each(note, &pod->list, struct pod_note, node) {
        if (clock_monotonic(pod->notes->runtime->process) < note->due_at && !pod->notes->flushing) {
            *more_to_come = true;
            continue;
        }
        AUTO_FREE char *item = json_print(note->json);
        if (text.length + strlen(item) + strlen(",]") <= SIZE_LIMIT)
            buffer_printf(&text, "%c%s", text.length ? ',' : '[', item);
    }
    return text.length ? text_format("%s]", text.data) : NULL;
}

static void on_written(void *context, const struct kube_response *response)
{
    struct noted_pod *pod = context;
    pod->write = NULL;
    pod->write_failed = response->outcome != KUBE_OK && response->outcome != KUBE_NOT_FOUND;
    if (pod->write_failed) {
        log_warn(pod->notes->runtime->process, "cannot note the running Tasks on a pod", "uid", pod->uid, "error",
                 response->message);
        timer_start(&pod->timer, RETRY_DELAY);
    } else if (pod->changed || !pod->list.length) {
        review_soon(pod);
    }
}

/* Only the leader writes this annotation, so the UID is precondition enough. The label is what the next one sees. */
static void write_annotation(struct noted_pod *pod, const struct pod *target, const char *annotation)
{
    const struct runtime *runtime = pod->notes->runtime;
    AUTO_JSON cJSON *patch = cJSON_CreateObject();
    cJSON *metadata = json_member(patch, "metadata");
    json_set_string(metadata, "uid", pod->uid);
    json_set_string(json_member(metadata, "labels"), LABEL_HAS_ATTEMPTS, annotation ? "true" : NULL);
    json_set_string(json_member(metadata, "annotations"), ANNOTATION_ATTEMPTS, annotation);
    struct kube_request request = {.verb = KUBE_MERGE_PATCH,
                                   .type = &pod_type,
                                   .namespace = target->object.namespace,
                                   .name = target->object.name,
                                   .body = patch,
                                   .metadata_only = true,
                                   .fence = runtime->fence,
                                   .pool = object_key_name(target->pool_key),
                                   .priority = KUBE_BACKGROUND};
    text_replace(&pod->shown, annotation);
    pod->distrusted = false;
    pod->write = kube_send(runtime->client, &request, on_written, pod);
}

static void review(struct timer *timer)
{
    struct noted_pod *pod = container_of(timer, struct noted_pod, timer);
    const struct instance *instance = fleet_instance(pod->notes->fleet, pod->uid);
    if (instance && !pod_notes_are_known(pod->notes, instance_pod(instance)->pool_key)) {
        timer_start(timer, WRITE_INTERVAL);
        return;
    }
    AUTO_FREE char *annotation = annotation_of(pod, &pod->changed);
    bool outdated = pod->write_failed || pod->distrusted || !text_equal(annotation, pod->shown);
    if (outdated && instance && instance_phase(instance) != PHASE_TERMINATING)
        write_annotation(pod, instance_pod(instance), annotation);
    else if (!pod->list.length)
        noted_pod_free(pod);
    else if (pod->changed)
        review_soon(pod);
}

static struct noted_pod *noted_pod_for(struct pod_notes *notes, const struct instance *instance)
{
    struct noted_pod *pod = map_get(&notes->pods, instance_uid(instance), struct noted_pod, node);
    if (!pod) {
        pod = memory_new(struct noted_pod);
        *pod = (struct noted_pod){.notes = notes, .uid = text_copy(instance_uid(instance))};
        timer_init(&pod->timer, notes->runtime->process, review);
        map_insert(&notes->pods, &pod->node, pod->uid);
    }
    return pod;
}

struct pod_note *pod_note_add(struct pod_notes *notes, const struct instance *instance,
                              const struct attempt_note *content)
{
    struct pod_note *note = memory_new(struct pod_note);
    duration age = MAX(clock_wall(notes->runtime->process) - content->started_at, 0);
    *note = (struct pod_note){.pod = noted_pod_for(notes, instance),
                              .json = attempt_note_encode(content),
                              .due_at = clock_monotonic(notes->runtime->process) + LASTING - age};
    list_append(&note->pod->list, &note->node);
    review_soon(note->pod);
    return note;
}

void pod_note_remove(struct pod_note *note)
{
    if (!note)
        return;
    list_remove(&note->node);
    review_soon(note->pod);
    cJSON_Delete(note->json);
    free(note);
}

/* An app may give the Location of work that has ended to new work, which must not be stopped in its place. */
static bool is_noted(const struct noted_pod *pod, const struct attempt_note *wanted)
{
    list_for_each(note, &pod->list, struct pod_note, node) {
        struct attempt_note known;
        attempt_note_decode(&known, note->json);
        if (text_equal(known.task_uid, wanted->task_uid) ||
            (known.location && text_equal(known.location, wanted->location)))
            return true;
    }
    return false;
}

static void read_pod(struct pod_notes *notes, const cJSON *metadata)
{
    struct instance *instance = fleet_instance(notes->fleet, json_string(json_at(metadata, "uid"), ""));
    if (!instance || !instance_pool_state(instance))
        return;
    struct noted_pod *pod = noted_pod_for(notes, instance);
    text_replace(&pod->shown, json_string(json_at(metadata, "annotations", ANNOTATION_ATTEMPTS), ""));
    review_soon(pod);
    AUTO_JSON cJSON *items = strlen(pod->shown) <= READ_LIMIT ? json_parse(slice_of(pod->shown)) : NULL;
    json_for_each(item, items) {
        struct attempt_note note;
        if (!attempt_note_decode(&note, item))
            log_warn(notes->runtime->process, "ignoring a malformed entry of " ANNOTATION_ATTEMPTS, "pod",
                     instance_pod(instance)->object.key);
        else if (!is_noted(pod, &note))
            notes->callbacks.found(notes->callbacks.context, instance, &note);
    }
}

/* Nobody knows what its annotation holds, so it is written anew. */
static void distrust(struct pod_notes *notes, const char *uid)
{
    const struct instance *instance = fleet_instance(notes->fleet, uid);
    if (!instance || !instance_pool_state(instance))
        return;
    struct noted_pod *pod = noted_pod_for(notes, instance);
    pod->distrusted = true;
    review_soon(pod);
}

/* A write that was given up, or an earlier leader's, can land after the notes were read or cleared. */
static void on_pod(void *context, const void *before, const void *after)
{
    struct pod_notes *notes = context;
    const struct pod *old = before, *new = after;
    if (!old || !new || !new->has_attempts)
        return;
    const struct noted_pod *pod = map_get(&notes->pods, new->object.uid, struct noted_pod, node);
    if (pod ? !pod->shown && !old->has_attempts : pod_notes_are_known(notes, new->pool_key))
        distrust(notes, new->object.uid);
}

static void fetch_free(struct notes_fetch *fetch)
{
    list_remove(&fetch->node);
    kube_call_cancel(fetch->call);
    free(fetch->uid);
    free(fetch);
}

static void reading_free(struct notes_reading *reading)
{
    list_for_each(fetch, &reading->fetches, struct notes_fetch, node)
        fetch_free(fetch);
    map_remove(&reading->notes->readings, &reading->node);
    free(reading->pool_key);
    free(reading);
}

static void on_fetched(void *context, const struct kube_response *response)
{
    struct notes_fetch *fetch = context;
    struct notes_reading *reading = container_of(fetch->node.list, struct notes_reading, fetches);
    struct pod_notes *notes = reading->notes;
    fetch->call = NULL;
    if (response->outcome == KUBE_OK) {
        AUTO_JSON cJSON *pod = json_parse(response->body);
        read_pod(notes, json_at(pod, "metadata"));
    } else if (response->outcome != KUBE_NOT_FOUND) {
        log_warn(notes->runtime->process, "cannot look for the attempts of deleted Tasks", "pool", reading->pool_key,
                 "error", response->message);
        distrust(notes, fetch->uid);
    }
    fetch_free(fetch);
    if (reading->fetches.length)
        return;
    AUTO_FREE char *pool_key = text_copy(reading->pool_key);
    reading_free(reading);
    notes->callbacks.all_found(notes->callbacks.context, pool_key);
}

static void fetch_pod(struct pod_notes *notes, const struct pod *pod)
{
    struct notes_reading *reading = map_get(&notes->readings, pod->pool_key, struct notes_reading, node);
    if (!reading) {
        reading = memory_new(struct notes_reading);
        *reading = (struct notes_reading){.notes = notes, .pool_key = text_copy(pod->pool_key)};
        map_insert(&notes->readings, &reading->node, reading->pool_key);
    }
    struct notes_fetch *fetch = memory_new(struct notes_fetch);
    fetch->uid = text_copy(pod->object.uid);
    list_append(&reading->fetches, &fetch->node);
    struct kube_request request = {.verb = KUBE_GET,
                                   .type = &pod_type,
                                   .namespace = pod->object.namespace,
                                   .name = pod->object.name,
                                   .metadata_only = true,
                                   .pool = object_key_name(pod->pool_key),
                                   .patience = READ_PATIENCE};
    fetch->call = kube_send(notes->runtime->client, &request, on_fetched, fetch);
}

struct pod_notes *pod_notes_new(const struct runtime *runtime, struct fleet *fleet,
                                struct pod_notes_callbacks callbacks)
{
    struct pod_notes *notes = memory_new(struct pod_notes);
    *notes = (struct pod_notes){.runtime = runtime, .fleet = fleet, .callbacks = callbacks};
    map_init(&notes->pods, &runtime->process->hash_seed);
    map_init(&notes->readings, &runtime->process->hash_seed);
    informer_for_each(pod, runtime->caches.pods, struct pod) {
        const struct pool *pool = pod->has_attempts ? pool_state_pool(fleet_pool(fleet, pod->pool_key)) : NULL;
        if (pool && pool->tasks.present)
            fetch_pod(notes, pod);
    }
    informer_subscribe(runtime->caches.pods, &notes->pod_events, on_pod, notes);
    return notes;
}

void pod_notes_free(struct pod_notes *notes)
{
    informer_unsubscribe(&notes->pod_events);
    map_for_each(reading, &notes->readings, struct notes_reading, node)
        reading_free(reading);
    map_for_each(pod, &notes->pods, struct noted_pod, node)
        noted_pod_free(pod);
    free(notes);
}

bool pod_notes_are_known(const struct pod_notes *notes, const char *pool_key)
{
    return !map_find(&notes->readings, pool_key);
}

bool pod_notes_flush(struct pod_notes *notes)
{
    bool flushed = true;
    notes->flushing = true;
    map_for_each(pod, &notes->pods, struct noted_pod, node) {
        bool waits = timer_active(&pod->timer) && !pod->write_failed;
        if (waits)
            timer_start(&pod->timer, 0);
        flushed = flushed && !waits && !pod->write;
    }
    return flushed;
}
