/* Makes a Pod show what the leader intends for it, and removes it when its time has come. */
#include "api/names.h"
#include "base/log.h"
#include "base/text.h"
#include "controller/fleet/decide.h"
#include "controller/fleet/gateways.h"
#include "controller/fleet/internal.h"
#include "controller/handler/probe.h"
#include "controller/runtime/write.h"

#include <assert.h>
#include <limits.h>

/* Berth's probe only saves the kubelet's period. After this long that no longer matters, and it would be polling. */
#define PROBE_WINDOW (20 * SECOND)

struct instance_io {
    struct work *work; /* that `call` or `wait` will end */
    struct kube_call *call;
    struct probe *probe;
    instant probe_until; /* monotonic */
};

static struct instance_io *io_of(struct instance *instance)
{
    if (!instance->io)
        instance->io = memory_new(struct instance_io);
    return instance->io;
}

void instance_io_free(struct instance *instance)
{
    struct instance_io *io = instance->io;
    if (!io)
        return;
    kube_call_cancel(io->call);
    probe_cancel(io->probe);

    free(io);
    instance->io = NULL;
}

static void on_probe_passed(void *context)
{
    struct instance *instance = context;
    instance->io->probe = NULL;
    instance->probed = instance->pod->readiness_changed_at;
    instance_refresh(instance);
}

static void steer_probe(struct instance *instance, const struct pool *pool)
{
    bool wanted = pool && pool->probe.port && instance->age == AGE_CURRENT && instance->standing == STANDING_STARTING &&
                  instance->pod->awaits_probe && !instance->was_ready;
    if (!wanted && !instance->io)
        return;
    struct instance_io *io = io_of(instance);
    struct fleet *fleet = instance->fleet;
    if (wanted && !io->probe_until) {
        io->probe_until = clock_monotonic(fleet->runtime->process) + PROBE_WINDOW;
        io->probe = probe_start(fleet->runtime, instance->pod->ip, &pool->probe, on_probe_passed, instance);
        reconciler_after(fleet->reconciler, instance->uid, "probe", PROBE_WINDOW);
    } else if (!wanted || clock_monotonic(fleet->runtime->process) >= io->probe_until) {
        probe_cancel(io->probe);
        io->probe = NULL;
        reconciler_after(fleet->reconciler, instance->uid, "probe", NEVER);
    }
}

/* Berth's one success stands in for the kubelet's only until the kubelet has had a few tries of its own. */
static void expire_probe(struct instance *instance, const struct pool *pool)
{
    if (!pool || !instance->probed || !instance->pod->awaits_probe)
        return;
    instant window_end =
        instance->io && instance->io->probe_until ? instance->io->probe_until : instance->seen_at + PROBE_WINDOW;
    duration left = window_end + 3 * pool->probe.period - clock_monotonic(instance->fleet->runtime->process);
    if (left > 0)
        reconciler_after(instance->fleet->reconciler, instance->uid, "probe-expiry", left);
    else
        instance->probed = 0;
}

/* A pod that has never run for long and now shows a problem is in a crash loop, which a new one would only repeat. */
static duration unready_for(const struct instance *instance)
{
    bool replaceable = instance->unready_since && (instance_has_started(instance) || !instance->pod->problem);
    return replaceable ? MAX(clock_monotonic(instance->fleet->runtime->process) - instance->unready_since, 1) : 0;
}

static struct instance_view observe(const struct instance *instance)
{
    const struct pod *pod = instance->pod;
    const struct group *group = instance->group;
    struct instance_view view = {
        .pod = pod,
        .pool = group ? group->pool : NULL,
        .pool_deleted = group && group->deleted,
        .missing = instance->missing,
        .copy = instance_is_copy(instance),
        .ready = instance_ready(instance),
        .unready_for = unready_for(instance),
        .work_waits = group && (group->waiting_keys.length || group->demand[DEMAND_TASKS] || group->traffic.held),
        .cordoned_since = instance->cordoned_since,
        .node_access = fleet_node_access(instance->fleet),
        .refused = instance->refusal != NULL,
        .retiring = instance->retiring,
        .discarding = instance->discarding,
        .tenants = instance_tenants(instance),
        .open_tenants = instance->task_slots,
        .pins = instance->pins,
        .ledger_outdated = group && !pod->object.deleting &&
                           (instance->task_slots != pod->ledger.task_slots || instance->used != pod->ledger.used ||
                            (pod->awaits_probe && instance->probed != pod->ledger.probed)),
        .gateways_listed = instance->gateways_listed,
    };
    list_for_each(binding, &instance->bindings, struct binding, instance_node) {
        view.ledger_outdated |=
            binding->released || !binding->recorded || binding->unsettled != binding->shown_unsettled;
        view.open_tenants += !binding->abandoned && !binding->parked && !binding->released;
        view.stuck_tenants += (binding->abandoned || binding->parked) && !binding->released;
    }
    view.gateways_let_go =
        view.pool && instance->standing == STANDING_DRAINING && gateways_let_go(instance->fleet->gateways, instance, 0);
    return view;
}

static cJSON *ledger_patch(struct instance *instance, const struct instance_view *view, instant wall)
{
    const struct pod *pod = instance->pod;
    const struct ledger *shown = &pod->ledger;
    AUTO_FREE struct claim *claims = memory_new_array(struct claim, instance->bindings.length);
    struct ledger ledger = {
        .claims = claims,
        .task_slots = instance->slots_sent = instance->task_slots,
        .draining_since = shown->draining_since || !instance->retiring ? shown->draining_since : wall,
        .cordoned_since = instance->cordoned_since,
        .probed = instance->probed,
        .state = instance_decide_state(view),
        .used = instance->used,
    };
    list_for_each(binding, &instance->bindings, struct binding, instance_node) {
        if (!binding->released)
            claims[ledger.claim_count++] = (struct claim){binding->key,   binding->resource_uid, binding->containers,
                                                          binding->epoch, binding->restarts,     binding->unsettled};
    }
    cJSON *patch = cJSON_CreateObject();
    cJSON *metadata = json_member(patch, "metadata");
    ledger_encode(&ledger, metadata);
    marks_encode(pod->marks, instance_decide_mark(view, wall), metadata);
    if (view->pool && !pod->stamped)
        json_set_string(json_member(metadata, "annotations"), ANNOTATION_UID, pod->object.uid);
    return patch;
}

static void on_ledger_written(void *context, enum write_outcome outcome, const char *message)
{
    /* Only a reconcile forgets an instance, and this one has not ended. */
    struct instance *instance = context;
    struct work *work = instance->writing;
    instance->writing = NULL;
    /* After a refusal the next reconcile gives up the claims that waited for it, so that their keys try another pod. */
    if (outcome != WRITE_OUTDATED)
        instance_note_write(instance, outcome == WRITE_REFUSED ? message : NULL);
    work_again(work);
}

/* Whether a key, a Task or a gateway waits for the write. */
static bool is_awaited(const struct instance *instance, const struct instance_view *view)
{
    return view->ledger_outdated || view->pod->ledger.state == INSTANCE_STARTING || instance->bindings.length;
}

static void write_ledger(struct instance *instance, const struct instance_view *view, instant wall, struct work *work)
{
    const struct runtime *runtime = instance->fleet->runtime;
    if (instance->refused_until > clock_monotonic(runtime->process)) {
        work_done(work);
        return;
    }
    struct write write = {WRITE_PATCH, runtime->caches.pods, view->pod, ledger_patch(instance, view, wall),
                          .background = !is_awaited(instance, view)};
    instance->writing = work;
    write_start(runtime, write, on_ledger_written, instance);
}

static void restore_label(struct instance *instance, const struct object *found, struct work *work)
{
    const struct runtime *runtime = instance->fleet->runtime;
    cJSON *patch = cJSON_CreateObject();
    json_set_string(json_member(json_member(patch, "metadata"), "labels"), LABEL_POOL,
                    strchr(instance->pod->pool_key, '/') + 1);
    log_warn(runtime->process, "restoring the pool label of an instance", "pod", found->key);
    write_and_finish(runtime, (struct write){WRITE_PATCH, runtime->caches.pods, found, patch}, work);
}

static void on_pod_fetched(void *context, const struct kube_response *response)
{
    struct instance *instance = context;
    struct work *work = instance->io->work;
    instance->io->call = NULL;
    AUTO_JSON cJSON *json = response->outcome == KUBE_OK ? json_parse(response->body) : NULL;
    const struct pod *found = (struct pod *)object_decode(&pod_type, json);
    if (!instance->missing) {
        work_again(work);
    } else if (!found && response->outcome != KUBE_NOT_FOUND) {
        work_failed(work, response->message);
    } else if (found && text_equal(found->object.uid, instance->uid) && !found->stopped &&
               (found->owner_uid || instance_tenants(instance))) {
        restore_label(instance, &found->object, work);
    } else {
        instance_forget(instance);
        work_done(work);
    }
    object_release(found);
}

static void confirm_gone(struct instance *instance, struct work *work)
{
    const struct object *pod = &instance->pod->object;
    struct kube_request request = {.verb = KUBE_GET, .type = &pod_type, .namespace = pod->namespace, .name = pod->name};
    io_of(instance)->work = work;
    instance->io->call = kube_send(instance->fleet->runtime->client, &request, on_pod_fetched, instance);
}

static void on_gateways_listed(void *context, const char *uid)
{
    struct instance *instance = fleet_instance(context, uid);
    instance->gateways_listed = true;
    bindings_notify(instance);
}

static void retire(struct instance *instance, const struct pool *pool, enum instance_action why)
{
    struct kube_events *events = instance->fleet->runtime->events;
    const struct pod *pod = instance->pod;
    if (why == INSTANCE_FAIL_OVER) {
        kube_event(events, &pool->object, EVENT_WARNING, "FailedOver",
                   "Instance %s has not been ready for %s: moving its keys", pod->object.name,
                   duration_format(pool->keys.failover_after).text);
    } else if (why == INSTANCE_EVACUATE) {
        kube_event(events, &pool->object, EVENT_WARNING, "DisruptionDeadlinePassed",
                   "Node %s has been cordoned for %s: stopping instance %s", pod->node,
                   duration_format(pool->disruption.deadline).text, pod->object.name);
    } else {
        kube_event(events, &pool->object, EVENT_WARNING, "InstanceNotReady",
                   "Instance %s is no longer ready: replacing it", pod->object.name);
        instance_note_end(instance, "InstanceNotReady", "the pod did not stay ready");
    }
    instance_retire(instance);
}

static void act(struct instance *instance, const struct instance_view *view, struct work *work)
{
    const struct runtime *runtime = instance->fleet->runtime;
    instant wall = clock_wall(runtime->process);
    struct instance_step step = instance_decide(view, wall);
    reconciler_after(instance->fleet->reconciler, instance->uid, "deadline", step.wake_at - wall);
    switch (step.action) {
    case INSTANCE_WAIT:
        work_done(work);
        break;
    case INSTANCE_FORGET:
        instance_forget(instance);
        work_done(work);
        break;
    case INSTANCE_CONFIRM_GONE:
        confirm_gone(instance, work);
        break;
    case INSTANCE_WRITE_LEDGER:
        write_ledger(instance, view, wall, work);
        break;
    case INSTANCE_FAIL_OVER:
    case INSTANCE_EVACUATE:
    case INSTANCE_REPLACE:
        assert(view->pool);
        retire(instance, view->pool, step.action);
        work_done(work);
        break;
    case INSTANCE_LIST_GATEWAYS:
        work_again_when_fresh(work, runtime->caches.reports, on_gateways_listed);
        break;
    case INSTANCE_DELETE:
        log_debug(runtime->process, "deleting an instance", "pod", view->pod->object.key);
        write_and_finish(runtime, (struct write){WRITE_DELETE, runtime->caches.pods, view->pod}, work);
        break;
    }
}

void instance_reconcile(void *context, const char *uid, struct work *work)
{
    struct instance *instance = fleet_instance(context, uid);
    if (!instance) {
        work_done(work);
        return;
    }
    /* No write is in flight now, so the Pod's own count of slots stands again. */
    int granted = instance_granted_slots(instance);
    instance->slots_sent = INT_MAX;
    if (instance_granted_slots(instance) != granted)
        instance_refresh(instance);
    bindings_settle(instance);
    failures_review(instance);
    const struct pool *pool = instance->group ? instance->group->pool : NULL;
    steer_probe(instance, pool);
    expire_probe(instance, pool);
    struct instance_view view = observe(instance);
    act(instance, &view, work);
}
