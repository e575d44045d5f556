#include "controller/resource/closer.h"

#include "base/log.h"
#include "base/text.h"
#include "controller/fleet/decide.h"
#include "controller/handler/handler_client.h"
#include "controller/resource/decide.h"
#include "controller/runtime/reconciler.h"

struct closer {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct handler_client *handlers;
    struct reconciler *reconciler;
    struct fleet_listener listener;
    struct list calls;
};

struct close_call {
    struct list_node node;
    struct closer *closer;
    struct binding *binding;
    struct call *call;
    struct work *work;
};

const struct pool *binding_pool(const struct binding *binding)
{
    const struct instance *instance = binding->instance;
    const struct group *group =
        instance->group ? instance->group : fleet_group(instance->fleet, instance->pod->pool_key);
    return group ? group->pool : NULL;
}

/* A key can be on two pods at once only while one of them is being closed, so the pod is part of the name. */
static char *key_of(const struct binding *binding)
{
    return text_format("%s@%s", binding->node.key, binding->instance->uid);
}

static struct binding *find_binding(const struct closer *closer, const char *key)
{
    AUTO_FREE char *resource_key = text_copy(key);
    char *uid = strrchr(resource_key, '@');
    *uid++ = '\0';
    struct binding *binding = fleet_binding(closer->fleet, resource_key);
    while (binding && !text_equal(binding->instance->uid, uid))
        binding = binding->twin;
    return binding;
}

static void close_call_free(struct close_call *pending)
{
    call_abandon(pending->call);
    pending->binding->close_call = NULL;
    list_remove(&pending->node);
    free(pending);
}

static void on_closed(void *context, const struct call_result *result)
{
    struct close_call *pending = context;
    struct binding *binding = pending->binding;
    const struct runtime *runtime = pending->closer->runtime;
    struct work *work = pending->work;
    pending->call = NULL;
    close_call_free(pending);
    if (result->outcome == CALL_SUCCEEDED) {
        binding_close(binding);
        work_done(work);
        return;
    }
    if (!binding->close_failed)
        binding_note_close_failure(binding);
    const struct object *resource = informer_get(runtime->caches.resources, binding->node.key);
    kube_event(runtime->events, resource ? resource : &binding->instance->pod->object, EVENT_WARNING, "CloseFailed",
               "close failed on %s: %s", binding->instance->pod->object.name, result->message);
    if (result->may_still_run) {
        binding_abandon(binding);
        instance_discard(binding->instance);
    }
    work_failed(work, result->message);
}

static void call_close(struct closer *closer, struct binding *binding, const struct pool *pool, struct work *work)
{
    struct close_call *pending = binding->close_call = memory_new(struct close_call);
    *pending = (struct close_call){.closer = closer, .binding = binding, .work = work};
    list_append(&closer->calls, &pending->node);
    binding->close_tried = true;
    struct call_request request = {
        .pod = binding->instance->pod,
        .handler = &pool->keys.close,
        .facts = {.call = "close", .key = binding->key, .epoch = binding->epoch},
    };
    pending->call = handler_call(closer->handlers, &request, on_closed, pending);
}

static void reconcile(void *context, const char *key, struct work *work)
{
    struct closer *closer = context;
    struct binding *binding = find_binding(closer, key);
    if (!binding || !binding->ending_since || binding->released) {
        reconciler_forget(closer->reconciler, key);
        work_done(work);
        return;
    }
    struct instance *instance = binding->instance;
    const struct pool *pool = binding_pool(binding);
    struct app_census app = pool ? app_census(instance->pod, pool) : (struct app_census){0};
    struct close_view view = {
        .pool = pool,
        .touched = binding->established && !binding->untouched,
        .closed = binding->parked,
        .app_ended = app.ended && app.ended == app.containers,
        .instance_failing = instance->failing,
        .nothing_to_lose = binding->unbuilt && binding_shares_with_nobody(binding),
        .copy = instance_is_copy(instance),
        .tried = binding->close_tried,
        .abandoned = binding->abandoned,
        .missing = instance->missing,
        .terminating = instance->pod->object.deleting,
        .since = binding->ending_since,
        .failover_at = pool ? instance_failover_at(instance->pod, pool) : NEVER,
    };
    instant now = clock_wall(closer->runtime->process);
    enum close_action action = close_decide(&view, now);
    reconciler_after(closer->reconciler, key, "failover", now < view.failover_at ? view.failover_at - now : NEVER);
    if (pool && action == CLOSE_CALL) {
        if (!view.tried)
            reconciler_after(closer->reconciler, key, "timeout", view.since + pool->scaling.drain_timeout - now);
        call_close(closer, binding, pool, work);
        return;
    }
    if (action == CLOSE_DONE)
        binding_close(binding);
    if (action == CLOSE_ABANDON)
        binding_abandon(binding);
    if (action == CLOSE_RELEASE || action == CLOSE_FAIL_OVER)
        binding_release(binding);
    if (action == CLOSE_FAIL_OVER)
        instance_discard(instance);
    work_done(work);
}

static void on_binding_changed(void *context, struct binding *binding)
{
    struct closer *closer = context;
    if (binding->ending_since) {
        AUTO_FREE char *key = key_of(binding);
        reconciler_enqueue(closer->reconciler, key);
    }
}

static void on_binding_gone(void *context, struct binding *binding)
{
    if (binding->close_call) {
        work_done(binding->close_call->work);
        close_call_free(binding->close_call);
    }
    on_binding_changed(context, binding);
}

void closer_end(struct closer *closer, struct binding *binding, instant since)
{
    if (binding->ending_since)
        return;
    binding->ending_since = since;
    on_binding_changed(closer, binding);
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
    fleet_listen(fleet, &closer->listener);
    return closer;
}

void closer_free(struct closer *closer)
{
    fleet_unlisten(&closer->listener);
    list_for_each(pending, &closer->calls, struct close_call, node)
        close_call_free(pending);
    reconciler_free(closer->reconciler);
    free(closer);
}
