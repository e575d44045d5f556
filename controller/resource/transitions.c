/* Decides which changes of a key are worth an Event. */
#include "controller/resource/transitions.h"

#include "base/metrics.h"
#include "base/text.h"
#include "controller/resource/decide.h"

static const struct metric transitions = {
    "berth_resource_transitions_total", "Keys that entered a phase, and why.", METRIC_COUNTER, {"phase", "reason"}};

void transitions_announce(const struct runtime *runtime, const struct resource *before, const struct resource *after)
{
    const struct resource_status *status = &after->status;
    bool moved = before->status.phase != status->phase || before->status.epoch != status->epoch;
    if (!moved || !status->ready.present)
        return;
    const char *reason = status->ready.reason;
    const char *phase = resource_phase_name(status->phase);
    series_add(metric_series(runtime->process, &transitions, phase, status->phase == RESOURCE_CLOSING ? reason : ""),
               1);
    log_debug(runtime->process, "key changed phase", "resource", after->object.key, "phase", phase, "reason", reason,
              "instance", status->instance, "epoch", log_number(status->epoch).text);
    /* An Event is a write too, so a key that comes and goes with its requests leaves one only when it is in trouble. */
    if (!after->delete_when_idle && status->phase == RESOURCE_READY)
        kube_event(runtime->events, &after->object, EVENT_NORMAL, reason, "Bound to %s", status->instance);
    else if (!after->delete_when_idle && status->phase == RESOURCE_RELEASED)
        kube_event(runtime->events, &after->object, EVENT_NORMAL, reason, "Released its instance");
    else if (status->phase == RESOURCE_CLOSING && !text_list_has("Idle," REASON_PAUSED "," REASON_ENDED, reason))
        kube_event(runtime->events, &after->object, text_equal(reason, "MaxLifetime") ? EVENT_NORMAL : EVENT_WARNING,
                   reason, "Closing on %s: %s", status->instance, status->ready.message);
    else if (before->status.phase == RESOURCE_READY && status->phase == RESOURCE_PENDING)
        kube_event(runtime->events, &after->object, EVENT_WARNING, reason, "Instance %s has stopped or is gone",
                   before->status.instance);
    else if (before->status.phase == RESOURCE_READY && status->phase != RESOURCE_CLOSING)
        kube_event(runtime->events, &after->object, EVENT_WARNING, "ContainerRestarted",
                   "The app on %s has stopped or restarted: constructing the key again", status->instance);
}
