/* Starts the modules from the bottom up, and stops them in reverse. */
#include "controller/term.h"

#include "controller/cycle/cycles.h"
#include "controller/fleet/fleet.h"
#include "controller/handler/handler_client.h"
#include "controller/pool/pools.h"
#include "controller/resource/first_pass.h"
#include "controller/resource/resources.h"
#include "controller/runtime/sandbox_setup.h"
#include "controller/runtime/write.h"
#include "controller/task/tasks.h"
#include "controller/volume/volumes.h"

/* Writes in flight may as well land, but under steady traffic there are always some, and a new leader copes. */
#define LAST_WRITES_LIMIT 300
/* A pod create has no precondition: if it commits after the next leader has looked, there is a pod too many (G3). */
#define LAST_CREATES_LIMIT (10 * SECOND)

struct term {
    struct runtime runtime;
    struct handler_client *handlers;
    struct fleet *fleet;
    struct pools *pools;
    struct volumes *volumes;
    struct resources *resources;
    struct tasks *tasks;
    struct cycles *cycles;
    struct timer restore; /* active until the modules above the fleet have started */
    instant settled_at;   /* monotonic; when `runtime.settled` was set */
};

static void on_sandbox_setup_changed(void *context)
{
    struct term *term = context;
    fleet_review_sandbox_pools(term->fleet);
    volumes_review(term->volumes);
}

static void start_modules(struct term *term)
{
    struct runtime *runtime = &term->runtime;
    runtime->sandbox_setup = sandbox_setup_start(runtime, on_sandbox_setup_changed, term);
    term->handlers = handler_client_new(runtime);
    term->pools = pools_start(runtime, term->fleet);
    term->volumes = volumes_start(runtime, term->fleet, term->pools);
    term->resources = resources_start(runtime, term->fleet, term->handlers, term->volumes);
    struct key_holds *holds = resources_key_holds(term->resources);
    term->tasks = tasks_start(runtime, term->fleet, term->handlers, holds);
    term->cycles = cycles_start(runtime, term->fleet, term->handlers, holds);
}

static void stop_modules(struct term *term)
{
    cycles_stop(term->cycles);
    tasks_stop(term->tasks);
    resources_stop(term->resources);
    volumes_stop(term->volumes);
    pools_stop(term->pools);
    handler_client_free(term->handlers);
    sandbox_setup_free(term->runtime.sandbox_setup);
}

static void restore_fleet(struct timer *timer)
{
    struct term *term = container_of(timer, struct term, restore);
    if (fleet_restore(term->fleet))
        start_modules(term);
    else
        timer_start(timer, 0);
}

void term_prepare(const struct caches *caches)
{
    informer_index(caches->resources, resource_pool_key);
    first_pass_prepare(caches->resources);
}

struct term *term_begin(const struct runtime *settings, int64_t last_epoch)
{
    struct term *term = memory_new(struct term);
    struct runtime *runtime = &term->runtime;
    *runtime = *settings;
    runtime->events = kube_events_new(runtime->client, "berth-controller", runtime->fence);
    runtime->writer = writer_new();
    term->fleet = fleet_start(runtime, last_epoch);
    timer_init(&term->restore, runtime->process, restore_fleet);
    restore_fleet(&term->restore);
    return term;
}

int64_t term_last_epoch(const struct term *term)
{
    return fleet_last_epoch(term->fleet);
}

bool term_wind_down(struct term *term)
{
    struct runtime *runtime = &term->runtime;
    if (timer_active(&term->restore))
        return true;
    runtime->ending = true;
    bool tasks_settled = tasks_wind_down(term->tasks);
    bool cycles_settled = cycles_wind_down(term->cycles);
    if (!tasks_settled || !cycles_settled)
        return false;
    if (!runtime->settled) {
        runtime->settled = true;
        term->settled_at = clock_monotonic(runtime->process);
        resources_flush(term->resources);
        return false;
    }
    duration waited = clock_monotonic(runtime->process) - term->settled_at;
    bool creating = pools_creating(term->pools) || volumes_creating(term->volumes);
    return writer_is_idle(runtime->writer) || waited >= (creating ? LAST_CREATES_LIMIT : LAST_WRITES_LIMIT);
}

void term_end(struct term *term)
{
    writer_free(term->runtime.writer);
    if (!timer_active(&term->restore))
        stop_modules(term);
    timer_stop(&term->restore);
    fleet_stop(term->fleet);
    kube_events_free(term->runtime.events);
    free(term);
}
