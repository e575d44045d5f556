#include "controller/term.h"

#include "controller/cycle/cycles.h"
#include "controller/handler/admission.h"
#include "controller/instance/fleet.h"
#include "controller/pool/pools.h"
#include "controller/resource/resources.h"
#include "controller/task/tasks.h"
#include "controller/write.h"

/* Writes in flight may as well land, but under steady traffic there are always some, and a new leader copes. */
#define LAST_WRITES_LIMIT 300
/* A pod create has no precondition: if it commits after the next leader has looked, there is a pod too many (G3). */
#define LAST_CREATES_LIMIT (10 * SECOND)

struct term *term_begin(const struct term *settings)
{
    struct term *term = memory_new(struct term);
    *term = *settings;
    term->events = kube_events_new(term->client, "berth-controller", term->fence);
    call_limits_start(term);
    fleet_start(term);
    pools_start(term);
    resources_start(term);
    tasks_start(term);
    cycles_start(term);
    return term;
}

bool term_wind_down(struct term *term)
{
    term->ending = true;
    bool tasks_settled = tasks_wind_down(term);
    bool cycles_settled = cycles_wind_down(term);
    if (!tasks_settled || !cycles_settled)
        return false;
    if (!term->settled_at) {
        term->settled_at = clock_monotonic(term->process);
        resources_flush(term);
        return false;
    }
    duration waited = clock_monotonic(term->process) - term->settled_at;
    return !term->writes.length || waited >= (pools_creating(term) ? LAST_CREATES_LIMIT : LAST_WRITES_LIMIT);
}

void term_end(struct term *term)
{
    writes_abandon(term);
    cycles_stop(term);
    tasks_stop(term);
    resources_stop(term);
    pools_stop(term);
    fleet_stop(term);
    call_limits_stop(term);
    kube_events_free(term->events);
    free(term);
}
