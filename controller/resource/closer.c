/* Reconciles each binding that is ending. */
#include "controller/resource/closer.h"

#include "base/text.h"
#include "controller/resource/close_decide.h"
#include "controller/runtime/reconciler.h"

struct closer {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct handler_client *handlers;
    struct reconciler *reconciler;
    struct fleet_listener listener;
    struct map endings;
};

struct ending_binding {
    struct map_node node;
    struct closer *closer;
    char *name;
    struct binding *binding;
    instant since;
    bool tried;
    struct call *call;
    struct work *work; /* that `call` will end */
};

/* A key can be on two pods at once while one of them is being closed, so the pod is part of the name. */
static char *name_of(const struct binding *binding)
{
    return text_format("%s@%s", binding_resource_key(binding), instance_uid(binding_instance(binding)));
}

static struct ending_binding *find_ending(const struct closer *closer, const struct binding *binding)
{
    if (!closer->endings.count)
        return NULL;
    AUTO_FREE char *name = name_of(binding);
    return map_get(&closer->endings, name, struct ending_binding, node);
}

static void ending_free(struct ending_binding *ending)
{
    call_abandon(ending->call);
    map_remove(&ending->closer->endings, &ending->node);
    free(ending->name);
    free(ending);
}

static void on_closed(void *context, const struct call_result *result)
{
    struct ending_binding *ending = context;
    struct binding *binding = ending->binding;
    const struct runtime *runtime = ending->closer->runtime;
    ending->call = NULL;
    if (result->outcome == CALL_SUCCEEDED) {
        binding_close(binding);
        work_done(ending->work);
        return;
    }
    binding_note_close_failure(binding);
    const struct object *pod = &instance_pod(binding_instance(binding))->object;
    const struct object *resource = informer_get(runtime->caches.resources, binding_resource_key(binding));
    kube_event(runtime->events, resource ? resource : pod, EVENT_WARNING, "CloseFailed", "close failed on %s: %s",
               pod->name, result->message);
    if (result->may_still_run) {
        binding_abandon(binding);
        instance_discard(binding_instance(binding));
    }
    work_failed(ending->work, result->message);
}

static void call_close(struct ending_binding *ending, const struct pool *pool, struct work *work)
{
    struct claim claim = binding_status(ending->binding).claim;
    struct call_request request = {
        .pod = instance_pod(binding_instance(ending->binding)),
        .handler = &pool->keys.close,
        .facts = {.call = "close", .key = claim.key, .epoch = claim.epoch},
    };
    ending->tried = true;
    ending->work = work;
    ending->call = handler_call(ending->closer->handlers, &request, on_closed, ending);
}

static struct close_view observe(const struct ending_binding *ending)
{
    struct binding_status status = binding_status(ending->binding);
    const struct instance *instance = binding_instance(ending->binding);
    const struct pod *pod = instance_pod(instance);
    const struct pool *pool = instance_handler_pool(instance);
    struct app_census app = pool ? app_census(pod, pool) : (struct app_census){0};
    return (struct close_view){
        .pool = pool,
        .touched = status.touched,
        .opening = status.opening,
        .closed = status.parked,
        .app_ended = app.ended && app.ended == app.containers,
        .instance_failing = instance_is_failing(instance),
        .nothing_to_lose = status.unbuilt && binding_shares_with_nobody(ending->binding),
        .copy = instance_is_copy(instance),
        .tried = ending->tried,
        .abandoned = status.abandoned,
        .missing = instance_is_missing(instance),
        .terminating = pod->object.deleting,
        .since = ending->since,
        .failover_at = pool ? instance_failover_at(pod, pool) : NEVER,
    };
}

static void reconcile(void *context, const char *name, struct work *work)
{
    struct closer *closer = context;
    struct ending_binding *ending = map_get(&closer->endings, name, struct ending_binding, node);
    if (!ending || binding_status(ending->binding).released) {
        reconciler_forget(closer->reconciler, name);
        work_done(work);
        return;
    }
    struct close_view view = observe(ending);
    instant now = clock_wall(closer->runtime->process);
    enum close_action action = close_decide(&view, now);
    work_after(work, "failover", now < view.failover_at ? view.failover_at - now : NEVER);
    if (view.pool && action == CLOSE_CALL) {
        if (!view.tried)
            work_after(work, "timeout", view.since + view.pool->scaling.drain_timeout - now);
        call_close(ending, view.pool, work);
        return;
    }
    if (action == CLOSE_DONE)
        binding_close(ending->binding);
    if (action == CLOSE_ABANDON)
        binding_abandon(ending->binding);
    if (action == CLOSE_RELEASE || action == CLOSE_FAIL_OVER)
        binding_release(ending->binding);
    if (action == CLOSE_FAIL_OVER)
        instance_discard(binding_instance(ending->binding));
    work_done(work);
}

void closer_end(struct closer *closer, struct binding *binding, instant since)
{
    if (find_ending(closer, binding))
        return;
    struct ending_binding *ending = memory_new(struct ending_binding);
    *ending = (struct ending_binding){.closer = closer, .name = name_of(binding), .binding = binding, .since = since};
    map_insert(&closer->endings, &ending->node, ending->name);
    reconciler_enqueue(closer->reconciler, ending->name);
}

bool closer_is_ending(const struct closer *closer, const struct binding *binding)
{
    return find_ending(closer, binding) != NULL;
}

void closer_forget(struct closer *closer, const struct binding *binding)
{
    struct ending_binding *ending = find_ending(closer, binding);
    if (!ending)
        return;
    if (ending->call)
        work_done(ending->work);
    /* One last reconcile drops its timers and its count of failures. */
    reconciler_enqueue(closer->reconciler, ending->name);
    ending_free(ending);
}

struct binding *closer_current_binding(const struct closer *closer, const struct resource *resource)
{
    /* Of two claims that a new leader finds, either may have been served. The later epoch must be the one that lasts.
     */
    struct binding *latest = NULL;
    for (struct binding *binding = fleet_binding(closer->fleet, resource->object.key); binding;
         binding = binding_twin(binding)) {
        struct binding_status status = binding_status(binding);
        bool matches = resource->status.phase == RESOURCE_PENDING
                           ? !closer_is_ending(closer, binding)
                           : text_equal(instance_uid(binding_instance(binding)), resource->status.instance_uid);
        if (matches && !status.parked && text_equal(status.claim.resource_uid, resource->object.uid) &&
            (!latest || status.claim.epoch > binding_status(latest).claim.epoch))
            latest = binding;
    }
    return latest;
}

static void on_binding_changed(void *context, struct binding *binding)
{
    struct closer *closer = context;
    const struct ending_binding *ending = find_ending(closer, binding);
    if (ending)
        reconciler_enqueue(closer->reconciler, ending->name);
}

static void on_binding_gone(void *context, struct binding *binding)
{
    closer_forget(context, binding);
}

struct closer *closer_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers)
{
    struct closer *closer = memory_new(struct closer);
    *closer = (struct closer){
        .runtime = runtime,
        .fleet = fleet,
        .handlers = handlers,
        .reconciler = reconciler_new(runtime, "close", reconcile, closer),
        .listener = {.context = closer, .binding_changed = on_binding_changed, .binding_gone = on_binding_gone},
    };
    map_init(&closer->endings, &runtime->process->hash_seed);
    fleet_listen(fleet, &closer->listener);
    return closer;
}

void closer_free(struct closer *closer)
{
    fleet_unlisten(&closer->listener);
    map_for_each(ending, &closer->endings, struct ending_binding, node)
        ending_free(ending);
    reconciler_free(closer->reconciler);
    free(closer);
}
