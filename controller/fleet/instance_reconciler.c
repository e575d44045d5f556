/* Observes one instance, decides, and acts. */
#include "controller/fleet/instance_reconciler.h"

#include "api/names.h"
#include "base/text.h"
#include "controller/handler/probe.h"
#include "controller/runtime/write.h"

#include <assert.h>

/* Berth's own probe only saves the kubelet's period. For a pod that takes longer than this, that is not worth it. */
#define PROBE_WINDOW (20 * SECOND)

struct instance_reconciler {
    struct fleet_parts fleet;
    const struct runtime *runtime;
    const struct gateway_reports *reports;
    struct reconciler *reconciler;
    struct fleet_listener listener;
    struct map ios; /* by the instance's UID, which they borrow */
};

/* What is in flight for an instance. Most have none. */
struct instance_io {
    struct map_node node;
    struct instance_reconciler *owner;
    struct instance *instance;
    struct work *work; /* that a write or `call` will end */
    struct kube_call *call;
    struct probe *probe;
    instant probe_until; /* monotonic; set once, so that a pod is probed only once */
};

static struct instance_io *find_io(const struct instance_reconciler *owner, const struct instance *instance)
{
    return map_get(&owner->ios, instance_uid(instance), struct instance_io, node);
}

static struct instance_io *io_for(struct instance_reconciler *owner, struct instance *instance)
{
    struct instance_io *io = find_io(owner, instance);
    if (!io) {
        io = memory_new(struct instance_io);
        *io = (struct instance_io){.owner = owner, .instance = instance};
        map_insert(&owner->ios, &io->node, instance_uid(instance));
    }
    return io;
}

static void io_free(struct instance_io *io)
{
    if (!io)
        return;
    kube_call_cancel(io->call);
    probe_cancel(io->probe);
    map_remove(&io->owner->ios, &io->node);
    free(io);
}

/* Returns the work that waited for a write or call. May free `io`. */
static struct work *io_finish(struct instance_io *io)
{
    struct work *work = io->work;
    io->work = NULL;
    io->call = NULL;
    if (!io->probe_until)
        io_free(io);
    return work;
}

static void on_probe_passed(void *context)
{
    struct instance_io *io = context;
    io->probe = NULL;
    instance_set_probed(io->instance, instance_pod(io->instance)->readiness_changed_at);
}

static void steer_probe(struct instance_reconciler *owner, struct instance *instance, struct work *work)
{
    const struct pool *pool = instance_pool(instance);
    const struct pod *pod = instance_pod(instance);
    bool starting = instance_phase(instance) == PHASE_STARTING ||
                    (instance_phase(instance) == PHASE_BUSY && instance_is_waking(instance));
    bool wanted = pool && pool->probe.port && instance_age(instance) == AGE_CURRENT && starting && pod->awaits_probe &&
                  !instance_was_ready(instance);
    struct instance_io *io = wanted ? io_for(owner, instance) : find_io(owner, instance);
    if (!io)
        return;
    instant now = clock_monotonic(owner->runtime->process);
    if (wanted && !io->probe_until) {
        io->probe_until = now + PROBE_WINDOW;
        io->probe = probe_start(owner->runtime, pod->ip, &pool->probe, on_probe_passed, io);
        work_after(work, "probe", PROBE_WINDOW);
    } else if (!wanted || now >= io->probe_until) {
        probe_cancel(io->probe);
        io->probe = NULL;
        work_after(work, "probe", NEVER);
    }
}

/* Berth's one success stands in for the kubelet's only until the kubelet has had a few tries of its own. */
static void expire_probe(const struct instance_reconciler *owner, struct instance *instance, struct work *work)
{
    const struct pool *pool = instance_pool(instance);
    if (!pool || !instance_probed(instance) || !instance_pod(instance)->awaits_probe)
        return;
    const struct instance_io *io = find_io(owner, instance);
    instant window_end = io && io->probe_until ? io->probe_until : instance_seen_at(instance) + PROBE_WINDOW;
    duration left = window_end + 3 * pool->probe.period - clock_monotonic(owner->runtime->process);
    if (left > 0)
        work_after(work, "probe-expiry", left);
    else
        instance_set_probed(instance, 0);
}

static struct instance_view observe(const struct instance_reconciler *owner, const struct instance *instance)
{
    struct instance_view view = instance_describe(instance);
    for (const struct binding *binding = binding_table_first_on(owner->fleet.bindings, instance); binding;
         binding = binding_next_on_instance(binding)) {
        struct binding_status status = binding_status(binding);
        bool stuck = status.abandoned || status.parked;
        view.ledger_outdated |= binding_needs_write(binding);
        view.open_tenants += !stuck && !status.released;
        view.stuck_tenants += stuck && !status.released;
    }
    view.gateways_let_go =
        view.pool && instance_phase(instance) == PHASE_DRAINING && gateway_reports_let_go(owner->reports, instance);
    return view;
}

static cJSON *ledger_patch(const struct instance_reconciler *owner, struct instance *instance,
                           const struct instance_view *view, instant wall)
{
    AUTO_FREE struct claim *claims = memory_new_array(struct claim, (size_t)view->tenants);
    struct ledger ledger = instance_begin_write(instance, wall);
    ledger.claims = claims;
    ledger.state = instance_decide_state(view);
    for (const struct binding *binding = binding_table_first_on(owner->fleet.bindings, instance); binding;
         binding = binding_next_on_instance(binding)) {
        struct binding_status status = binding_status(binding);
        if (!status.released)
            claims[ledger.claim_count++] = status.claim;
    }
    cJSON *patch = cJSON_CreateObject();
    cJSON *metadata = json_member(patch, "metadata");
    ledger_encode(&ledger, metadata);
    marks_encode(view->pod->marks, instance_decide_mark(view, wall), metadata);
    if (view->pool && !view->pod->stamped)
        json_set_string(json_member(metadata, "annotations"), ANNOTATION_UID, view->pod->object.uid);
    return patch;
}

static void on_ledger_written(void *context, enum write_outcome outcome, const char *message)
{
    /* The instance is still there: only its reconcile removes it, and that is waiting for this write. */
    struct instance_io *io = context;
    /* After a refusal the next reconcile gives up the claims that waited for it, so that their keys try another pod. */
    if (outcome != WRITE_OUTDATED)
        instance_note_write(io->instance, outcome == WRITE_REFUSED ? message : NULL);
    work_again(io_finish(io));
}

static void write_ledger(struct instance_reconciler *owner, struct instance *instance, const struct instance_view *view,
                         instant wall, struct work *work)
{
    if (instance_write_backs_off(instance)) {
        work_done(work);
        return;
    }
    /* Whether a key, a Task or a gateway waits for the write. */
    bool awaited = view->ledger_outdated || view->pod->ledger.state == INSTANCE_STARTING ||
                   binding_table_first_on(owner->fleet.bindings, instance);
    struct write write = {WRITE_PATCH, owner->runtime->caches.pods, view->pod,
                          ledger_patch(owner, instance, view, wall), .background = !awaited};
    struct instance_io *io = io_for(owner, instance);
    io->work = work;
    write_start(owner->runtime, write, on_ledger_written, io);
}

static void forget(struct instance_reconciler *owner, struct instance *instance, struct work *work)
{
    io_free(find_io(owner, instance));
    reconciler_forget(owner->reconciler, work_key(work));
    binding_table_drop(owner->fleet.bindings, instance);
    instance_remove(instance);
    work_done(work);
}

static void restore_label(const struct runtime *runtime, const struct instance *instance, const struct object *found,
                          struct work *work)
{
    cJSON *patch = cJSON_CreateObject();
    json_set_string(json_member(json_member(patch, "metadata"), "labels"), LABEL_POOL,
                    object_key_name(instance_pod(instance)->pool_key));
    log_warn(runtime->process, "restoring the pool label of an instance", "pod", found->key);
    write_and_finish(runtime, (struct write){WRITE_PATCH, runtime->caches.pods, found, patch}, work);
}

static void on_pod_fetched(void *context, const struct kube_response *response)
{
    struct instance_io *io = context;
    struct instance_reconciler *owner = io->owner;
    struct instance *instance = io->instance;
    struct work *work = io_finish(io);
    AUTO_JSON cJSON *json = response->outcome == KUBE_OK ? json_parse(response->body) : NULL;
    const struct pod *found = (struct pod *)object_decode(&pod_type, json);
    if (!instance_is_missing(instance))
        work_again(work);
    else if (!found && response->outcome != KUBE_NOT_FOUND)
        work_failed(work, response->message);
    else if (found && text_equal(found->object.uid, instance_uid(instance)) && !found->stopped &&
             (found->owner_uid || instance_describe(instance).tenants))
        restore_label(owner->runtime, instance, &found->object, work);
    else
        forget(owner, instance, work);
    object_release(found);
}

static void confirm_gone(struct instance_reconciler *owner, struct instance *instance, struct work *work)
{
    const struct object *pod = &instance_pod(instance)->object;
    struct kube_request request = {.verb = KUBE_GET, .type = &pod_type, .namespace = pod->namespace, .name = pod->name};
    struct instance_io *io = io_for(owner, instance);
    io->work = work;
    io->call = kube_send(owner->runtime->client, &request, on_pod_fetched, io);
}

static void on_reports_fresh(void *context, const char *uid)
{
    const struct instance_reconciler *owner = context;
    instance_note_gateways_known(instance_table_get(owner->fleet.instances, uid));
}

static void drain(struct kube_events *events, struct instance *instance, enum instance_action why)
{
    const struct pool *pool = instance_pool(instance);
    const struct pod *pod = instance_pod(instance);
    assert(pool);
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
        instance_replace(instance, (struct cause){"InstanceNotReady", "the pod did not stay ready"});
        return;
    }
    instance_drain(instance);
}

static void act(struct instance_reconciler *owner, struct instance *instance, const struct instance_view *view,
                struct work *work)
{
    const struct runtime *runtime = owner->runtime;
    instant wall = clock_wall(runtime->process);
    struct instance_step step = instance_decide(view, wall);
    work_after(work, "deadline", step.wake_at - wall);
    switch (step.action) {
    case INSTANCE_WAIT:
        work_done(work);
        break;
    case INSTANCE_FORGET:
        forget(owner, instance, work);
        break;
    case INSTANCE_CONFIRM_GONE:
        confirm_gone(owner, instance, work);
        break;
    case INSTANCE_WRITE_LEDGER:
        write_ledger(owner, instance, view, wall, work);
        break;
    case INSTANCE_FAIL_OVER:
    case INSTANCE_EVACUATE:
    case INSTANCE_REPLACE:
        drain(runtime->events, instance, step.action);
        work_done(work);
        break;
    case INSTANCE_LIST_GATEWAYS:
        work_again_when_fresh(work, runtime->caches.reports, on_reports_fresh);
        break;
    case INSTANCE_DELETE:
        log_debug(runtime->process, "deleting an instance", "pod", view->pod->object.key);
        write_and_finish(runtime, (struct write){WRITE_DELETE, runtime->caches.pods, view->pod}, work);
        break;
    }
}

static void reconcile(void *context, const char *uid, struct work *work)
{
    struct instance_reconciler *owner = context;
    struct instance *instance = instance_table_get(owner->fleet.instances, uid);
    if (!instance) {
        work_done(work);
        return;
    }
    binding_table_settle(owner->fleet.bindings, instance);
    instant review_at = instance_review(instance);
    work_after(work, "failures", review_at - clock_monotonic(owner->runtime->process));
    steer_probe(owner, instance, work);
    expire_probe(owner, instance, work);
    struct instance_view view = observe(owner, instance);
    act(owner, instance, &view, work);
    notifier_flush(owner->fleet.notifier);
}

static void on_instance_changed(void *context, struct instance *instance)
{
    reconciler_enqueue(((struct instance_reconciler *)context)->reconciler, instance_uid(instance));
}

struct instance_reconciler *instance_reconciler_start(struct fleet_parts fleet, const struct gateway_reports *reports)
{
    struct instance_reconciler *owner = memory_new(struct instance_reconciler);
    *owner = (struct instance_reconciler){
        .fleet = fleet,
        .runtime = fleet.runtime,
        .reports = reports,
        .reconciler = reconciler_new(fleet.runtime, "instance", reconcile, owner),
        .listener = {.context = owner, .instance_changed = on_instance_changed},
    };
    map_init(&owner->ios, &fleet.runtime->process->hash_seed);
    notifier_listen(fleet.notifier, &owner->listener);
    return owner;
}

void instance_reconciler_stop(struct instance_reconciler *owner)
{
    fleet_unlisten(&owner->listener);
    map_for_each(io, &owner->ios, struct instance_io, node)
        io_free(io);
    reconciler_free(owner->reconciler);
    free(owner);
}
