/* Collects the IDs of old exec records by container, and sweeps those that no exec has taken along. */
#include "controller/handler/exec_cleanup.h"

#include "base/text.h"
#include "controller/handler/agent_request.h"
#include "controller/handler/wrapper.h"
#include "kube/exec/exec.h"

#define SWEEP_DELAY (2 * SECOND)
#define SWEEP_TIMEOUT (30 * SECOND)
/* A sweep prints nothing, so it counts as starting until it ends, or for this long. */
#define SWEEP_START_LIMIT (3 * SECOND)
/* Keeps the command line short. */
#define BATCH_LIMIT 2048

struct exec_cleanup {
    const struct runtime *runtime;
    struct call_limits *limits;
    struct map open; /* batches that still take IDs, by pod and container */
    struct list batches;
};

struct record_batch {
    struct map_node open_node;
    struct list_node node;
    struct exec_cleanup *cleanup;
    const struct pod *pod;
    char *name, *container;
    struct buffer ids;
    struct timer timer;
    struct admission admission; /* once it is sweeping */
    struct kube_exec *exec;
    struct pod_request *request; /* in place of the exec, to an agent */
    bool sweeping;
};

static void batch_free(struct record_batch *batch)
{
    if (batch->sweeping)
        admission_destroy(&batch->admission);
    else
        map_remove(&batch->cleanup->open, &batch->open_node);
    list_remove(&batch->node);
    kube_exec_cancel(batch->exec);
    pod_request_cancel(batch->request);
    timer_stop(&batch->timer);
    object_release(batch->pod);
    buffer_free(&batch->ids);
    free(batch->name);
    free(batch->container);
    free(batch);
}

static void ignore_output(UNUSED void *context, UNUSED enum kube_exec_stream stream, UNUSED struct slice bytes)
{
}

static void on_swept(void *context, UNUSED const struct kube_exec_result *result)
{
    struct record_batch *batch = context;
    batch->exec = NULL;
    batch_free(batch);
}

static void on_agent_swept(void *context, UNUSED const struct pod_response *response)
{
    struct record_batch *batch = context;
    batch->request = NULL;
    batch_free(batch);
}

static void sweep_by_exec(struct record_batch *batch)
{
    const struct object *pod = &batch->pod->object;
    const struct runtime *runtime = batch->cleanup->runtime;
    AUTO_COMMAND struct command command =
        wrapper_command(WRAPPER_SWEEP, &(struct wrapper_run){.pod_uid = pod->uid, .old = batch->ids.data});
    batch->exec = kube_exec_start(runtime->client, &(struct kube_exec_request){
                                                       .namespace = pod->namespace,
                                                       .pod = pod->name,
                                                       .container = batch->container,
                                                       .command = (const char *const *)command.words,
                                                       .fence = runtime->fence,
                                                       .context = batch,
                                                       .output = ignore_output,
                                                       .done = on_swept,
                                                   });
}

static void on_admitted(struct admission *admission)
{
    struct record_batch *batch = container_of(admission, struct record_batch, admission);
    admission_limit_start(admission, SWEEP_START_LIMIT);
    if (agent_is_in(batch->pod, batch->container))
        batch->request = agent_request_start(batch->cleanup->runtime, batch->pod, batch->ids.data,
                                             (struct pod_request_options){.method = "DELETE", .path = AGENT_RUNS_PATH},
                                             on_agent_swept, batch);
    else
        sweep_by_exec(batch);
    timer_start(&batch->timer, SWEEP_TIMEOUT);
}

static void sweep(struct record_batch *batch)
{
    map_remove(&batch->cleanup->open, &batch->open_node);
    timer_stop(&batch->timer);
    batch->sweeping = true;
    enum handler_kind kind = agent_is_in(batch->pod, batch->container) ? HANDLER_HTTP : HANDLER_EXEC;
    admission_init(&batch->admission, batch->cleanup->limits, batch->pod, kind, "task", on_admitted);
    admission_request(&batch->admission, false);
}

static void on_timer(struct timer *timer)
{
    struct record_batch *batch = container_of(timer, struct record_batch, timer);
    const struct pod *pod = informer_get(batch->cleanup->runtime->caches.pods, batch->pod->object.key);
    if (batch->sweeping || !pod || pod->object.deleting)
        batch_free(batch);
    else
        sweep(batch);
}

static char *batch_name(const struct pod *pod, const char *container)
{
    return text_format("%s/%s", pod->object.uid, container);
}

void exec_cleanup_add(struct exec_cleanup *cleanup, const struct pod *pod, const char *container, const char *id)
{
    AUTO_FREE char *name = batch_name(pod, container);
    struct record_batch *batch = map_get(&cleanup->open, name, struct record_batch, open_node);
    if (!batch) {
        batch = memory_new(struct record_batch);
        *batch = (struct record_batch){
            .cleanup = cleanup, .pod = object_retain(pod), .name = text_copy(name), .container = text_copy(container)};
        map_insert(&cleanup->open, &batch->open_node, batch->name);
        list_append(&cleanup->batches, &batch->node);
        timer_init(&batch->timer, cleanup->runtime->process, on_timer);
        timer_start(&batch->timer, SWEEP_DELAY);
    }
    buffer_printf(&batch->ids, "%s ", id);
    if (batch->ids.length > BATCH_LIMIT)
        sweep(batch);
}

char *exec_cleanup_take(struct exec_cleanup *cleanup, const struct pod *pod, const char *container)
{
    AUTO_FREE char *name = batch_name(pod, container);
    struct record_batch *batch = map_get(&cleanup->open, name, struct record_batch, open_node);
    if (!batch)
        return NULL;
    char *ids = buffer_take(&batch->ids);
    batch_free(batch);
    return ids;
}

struct exec_cleanup *exec_cleanup_new(const struct runtime *runtime, struct call_limits *limits)
{
    struct exec_cleanup *cleanup = memory_new(struct exec_cleanup);
    cleanup->runtime = runtime;
    cleanup->limits = limits;
    map_init(&cleanup->open, &runtime->process->hash_seed);
    return cleanup;
}

void exec_cleanup_free(struct exec_cleanup *cleanup)
{
    list_for_each(batch, &cleanup->batches, struct record_batch, node)
        batch_free(batch);
    free(cleanup);
}
