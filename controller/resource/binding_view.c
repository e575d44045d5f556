/* Reads a binding, its instance and its Pod. */
#include "controller/resource/binding_view.h"

/* Until when a leaving instance waits for the key's open work. */
static instant in_use_until(const struct instance *instance)
{
    const struct pod *pod = instance_pod(instance);
    const struct pool *pool = instance_pool(instance);
    /* The label may never be written, so a drain that is refused counts its time from the decision. */
    instant end = instance_write_refusal(instance) && !pod_is_leaving(pod)
                      ? instance_drain_decided_at(instance) + instance_drain_patience(pool)
                      : instance_requests_end_at(pod, pool, instance_deletion_seen_at(instance));
    return MIN(end, instance_failover_at(pod, pool));
}

struct binding_view binding_view_of(const struct fleet *fleet, const struct binding *binding, bool task_runs)
{
    struct binding_status status = binding_status(binding);
    const struct instance *instance = binding_instance(binding);
    const struct pod *pod = instance_pod(instance);
    bool ready = instance_is_ready(instance);
    struct binding_view view = {
        .instance = pod->object.name,
        .instance_uid = instance_uid(instance),
        .epoch = status.claim.epoch,
        .restarts = status.claim.restarts,
        .containers = status.claim.containers,
        .recorded = status.recorded,
        .open = status.claim.open,
        .unsettling = status.unsettling,
        .close_failed = status.close_failed,
        .missing = instance_is_missing(instance),
        /* An orphaned pod is no instance of the Pool that has taken its name. */
        .leaving = instance_is_leaving(instance) || (!instance_pool_state(instance) && instance_handler_pool(instance)),
        .app = app_change_since(pod, status.claim.containers, status.claim.restarts),
        .instance_ready = ready,
        .unready_since = !ready && instance_was_ready(instance) ? pod->readiness_changed_at : 0,
        .refusal = instance_write_refusal(instance),
    };
    if (view.leaving && instance_pool(instance) && (task_runs || fleet_binding_in_use(fleet, binding))) {
        view.in_use_until = in_use_until(instance);
        view.leaving_since = pod->ledger.draining_since ? pod->ledger.draining_since
                             : pod->object.deleting     ? pod->deleted_at
                                                        : instance_drain_decided_at(instance);
    }
    return view;
}

bool binding_is_revivable(const struct binding *parked, const struct pool_state *state)
{
    const struct instance *instance = binding_instance(parked);
    return instance_pool_state(instance) == state && instance_phase(instance) == PHASE_BUSY &&
           instance_is_ready(instance) && !instance_is_failing(instance);
}
