/* Builds conditional, fenced requests, and sorts their answers into three outcomes. */
#include "controller/runtime/write.h"

#include "api/cycle.h"
#include "api/names.h"
#include "api/pod.h"
#include "api/policy.h"
#include "api/resource.h"
#include "api/revision.h"
#include "api/task.h"
#include "api/volume.h"
#include "base/text.h"
#include "informer/cached_write.h"

/* Longer than a leader lasts without its Lease, so an outage ends the term before it fails any write. */
#define PATIENCE (15 * SECOND)

struct writer {
    struct list pending;
};

struct pending_write {
    struct list_node node;
    struct write write;
    write_callback *callback;
    void *context;
    char *key;
    struct cached_write *in_flight;
    enum kube_outcome answer;
    bool repeated;
    char *message;
};

static void pending_free(struct pending_write *pending)
{
    list_remove(&pending->node);
    cached_write_cancel(pending->in_flight);
    object_release(pending->write.object);
    free(pending->key);
    free(pending->message);
    free(pending);
}

static enum write_outcome outcome_of(const struct pending_write *pending)
{
    if (pending->answer == KUBE_OK)
        return WRITE_DONE;
    /* If the object has not changed, deciding again would repeat the same write. So that counts as a refusal. */
    const struct object *seen = pending->write.object;
    const struct object *cached = informer_get(pending->write.cache, pending->key);
    bool changed = seen ? !cached || !text_equal(cached->version, seen->version) : cached != NULL;
    return changed && (cached_write_lost_race(pending->answer) || pending->repeated || !seen) ? WRITE_OUTDATED
                                                                                              : WRITE_REFUSED;
}

static void on_done(void *context, UNUSED const char *failure)
{
    struct pending_write *pending = context;
    pending->in_flight = NULL;
    list_remove(&pending->node);
    pending->callback(pending->context, outcome_of(pending), pending->message);
    pending_free(pending);
}

static bool changed_nothing(const struct write *write, const struct kube_response *response)
{
    if (response->outcome != KUBE_OK || write->kind == WRITE_DELETE || !write->object)
        return false;
    AUTO_JSON cJSON *written = json_parse_at(response->body, "metadata", "resourceVersion");
    return json_is(written, ((const struct object *)write->object)->version);
}

static bool on_answered(void *context, const struct kube_response *response)
{
    struct pending_write *pending = context;
    pending->answer = response->outcome;
    pending->repeated = response->repeated;
    pending->message = response->outcome == KUBE_OK ? NULL : text_copy(response->message);
    if (changed_nothing(&pending->write, response)) {
        pending->answer = KUBE_INVALID;
        pending->message =
            text_copy("the write changed nothing: is the CRD older than Berth, or a webhook undoing it?");
    }
    if (pending->write.answered)
        pending->write.answered(pending->context, response);
    return true;
}

/* The request's body, with its precondition. Takes the write's body over. */
static cJSON *conditional_body(const struct write *write)
{
    const struct object *object = write->object;
    if (write->kind == WRITE_CREATE)
        return write->body;
    cJSON *body = write->kind == WRITE_PATCH ? write->body : cJSON_CreateObject();
    if (write->kind == WRITE_STATUS)
        json_set(body, "status", write->body);
    cJSON *precondition = json_member(body, write->kind == WRITE_DELETE ? "preconditions" : "metadata");
    json_set_string(precondition, "resourceVersion", object->version);
    if (write->kind == WRITE_DELETE)
        json_set_string(precondition, "uid", object->uid);
    return body;
}

/* The pool whose share of API calls a write uses. A queue of Tasks counts as a pool. */
static const char *pool_of(const struct object *object, const cJSON *body)
{
    if (!object)
        return json_string(json_at(body, "metadata", "labels", LABEL_POOL),
                           json_string(json_at(body, "spec", "pool"), NULL));
    /* A Pool gets a share of its own. It makes no pod while its status write waits, so that must not queue behind keys.
     */
    if (object->type == &pool_type)
        return object->key;
    if (object->type == &pod_type)
        return object_key_name(((const struct pod *)object)->pool_key);
    if (object->type == &resource_type)
        return object_key_name(((const struct resource *)object)->pool_key);
    if (object->type == &cycle_type)
        return object_key_name(((const struct cycle_job *)object)->pool_key);
    if (object->type == &revision_type)
        return object_key_name(((const struct revision *)object)->pool_key);
    if (object->type == &policy_type || object->type == &budget_type)
        return object_key_name(((const struct policy *)object)->pool_key);
    if (object->type == &volume_type)
        return object_key_name(((const struct volume *)object)->pool_key);
    if (object->type != &task_type)
        return NULL;
    const struct task *task = (const struct task *)object;
    return task->pool ? task->pool : task->queue;
}

static enum kube_priority priority_of(const struct write *write)
{
    bool housekeeping = write->background || write->kind == WRITE_DELETE || informer_type(write->cache) == &pool_type;
    return housekeeping ? KUBE_BACKGROUND : KUBE_FOREGROUND;
}

void write_start(const struct runtime *runtime, struct write write, write_callback *callback, void *context)
{
    static const enum kube_verb verbs[] = {[WRITE_CREATE] = KUBE_CREATE,
                                           [WRITE_PATCH] = KUBE_MERGE_PATCH,
                                           [WRITE_STATUS] = KUBE_MERGE_PATCH,
                                           [WRITE_DELETE] = KUBE_DELETE};
    AUTO_JSON cJSON *body = conditional_body(&write);
    const struct object *object = object_retain(write.object);
    const char *namespace = object ? object->namespace : json_string(json_at(body, "metadata", "namespace"), "");
    const char *name = object ? object->name : json_string(json_at(body, "metadata", "name"), "");
    write.body = NULL;

    struct pending_write *pending = memory_new(struct pending_write);
    *pending = (struct pending_write){
        .write = write,
        .callback = callback,
        .context = context,
        .key = text_copy(object_key(namespace, name).text),
    };
    list_append(&runtime->writer->pending, &pending->node);
    struct kube_request request = {
        .verb = verbs[write.kind],
        .type = informer_type(write.cache),
        .namespace = namespace,
        .name = object ? name : NULL,
        .subresource = write.kind == WRITE_STATUS ? "status" : NULL,
        /* Strict validation is what finds the typos in a pod template. */
        .query = object            ? NULL
                 : write.validated ? "fieldValidation=Ignore"
                                   : "fieldValidation=Strict",
        .body = body,
        .metadata_only = write.kind != WRITE_DELETE,
        .patience = PATIENCE,
        .await_verdict = true,
        .fence = runtime->fence,
        .pool = pool_of(object, body),
        .priority = priority_of(&write),
    };
    /* Nothing may be decided for this object from a cache that is behind. The term's end bounds the wait. */
    struct cached_write_options options = {write.cache, object, .patient = true, on_answered, on_done, pending};
    pending->in_flight = cached_write_start(runtime->client, &request, &options);
}

static void finish_work(void *context, enum write_outcome outcome, const char *message)
{
    if (outcome == WRITE_REFUSED)
        work_failed(context, message);
    else
        work_again(context);
}

void write_and_finish(const struct runtime *runtime, struct write write, struct work *work)
{
    write_start(runtime, write, finish_work, work);
}

struct writer *writer_new(void)
{
    return memory_new(struct writer);
}

bool writer_is_idle(const struct writer *writer)
{
    return !writer->pending.length;
}

void writer_free(struct writer *writer)
{
    list_for_each(pending, &writer->pending, struct pending_write, node)
        pending_free(pending);
    free(writer);
}
