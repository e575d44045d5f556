/* Observes one job, decides, and acts. */
#include "controller/cycle/cycles.h"

#include "base/metrics.h"
#include "base/text.h"
#include "controller/cycle/demand.h"
#include "controller/cycle/reporter.h"

static const struct metric cycles_total = {"berth_cycles_total", "Cycles that ended.", METRIC_COUNTER, {"outcome"}};
static const struct metric lateness = {"berth_cycle_lateness_seconds", "From when a cycle was due to when it started.",
                                       METRIC_HISTOGRAM};

struct cycles {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct handler_client *handlers;
    struct reconciler *reconciler;
    struct cycle_demands *demands;
    struct informer_subscription subscription;
    struct fleet_listener listener;
    struct map jobs;
    struct list active; /* jobs with a cycle in flight */
    size_t jobs_made;
    bool winding_down;
};

/* What the reconciler remembers of one CycleJob. Instants are monotonic. */
struct job_state {
    struct map_node node;
    struct list_node active_node;
    struct cycles *cycles;
    char *key;
    const struct cycle_job *spec; /* the latest version */
    size_t offset;                /* spreads jobs over a pool's instances */
    struct cycle_demand *demand;
    struct cycle_reporter *reporter;
    struct cycle_run *run; /* or NULL */
    int64_t serial;        /* the highest that may have been used */
    instant ended_at, waits_until;
    bool settled; /* it neither runs nor owes a report */
};

static void job_enqueue(const struct job_state *job)
{
    reconciler_enqueue(job->cycles->reconciler, job->key);
}

static struct job_state *job_new(struct cycles *cycles, const struct cycle_job *spec)
{
    const struct cycle_status *status = &spec->status;
    instant now = clock_monotonic(cycles->runtime->process);
    struct job_state *job = memory_new(struct job_state);
    job->cycles = cycles;
    job->key = text_copy(spec->object.key);
    job->spec = object_retain(spec);
    job->offset = cycles->jobs_made++;
    job->serial = MAX(status->serial, status->reserved_serial);
    job->waits_until = status->call_timeout ? now + status->call_timeout : 0;
    job->demand = cycle_demand_new(cycles->demands, job->key);
    job->reporter = cycle_reporter_new(cycles->runtime, cycles->reconciler, job->key, status, job->offset);
    instant last_end = cycle_reporter_tally(job->reporter)->last_end;
    if (last_end)
        job->ended_at = now - MAX(clock_wall(cycles->runtime->process) - last_end, 0);
    map_insert(&cycles->jobs, &job->node, job->key);
    return job;
}

static void job_free(struct job_state *job)
{
    cycle_run_abandon(job->run);
    list_remove(&job->active_node);
    cycle_demand_free(job->demand);
    reconciler_forget(job->cycles->reconciler, job->key);
    map_remove(&job->cycles->jobs, &job->node);
    cycle_reporter_free(job->reporter);
    object_release(job->spec);
    free(job->key);
    free(job);
}

static void on_cycle_ended(void *context, struct cycle_record record)
{
    struct job_state *job = context;
    series_add(metric_series(job->cycles->runtime->process, &cycles_total, record.reason ? "Failed" : "Succeeded"), 1);
    if (record.reason)
        log_debug(job->cycles->runtime->process, "cycle failed", "job", job->key, "serial",
                  log_number(record.serial).text, "error", record.message);
    cycle_reporter_note_end(job->reporter, record);
    job->run = NULL;
    list_remove(&job->active_node);
    /* The clock counts whole milliseconds, and a delay must not be cut short. */
    job->ended_at = clock_monotonic(job->cycles->runtime->process) + 1;
    job_enqueue(job);
}

static void start_cycle(struct job_state *job, struct cycle_run_request request, instant now)
{
    struct cycles *cycles = job->cycles;
    if (tally_last(cycle_reporter_tally(job->reporter)) && job->spec->status.running.holds)
        series_observe(metric_series(cycles->runtime->process, &lateness, NULL),
                       (double)(now - job->ended_at - job->spec->delay) / SECOND);
    request.serial = ++job->serial;
    request.offset = job->offset;
    request.context = job;
    request.ended = on_cycle_ended;
    job->run = cycle_run_start(cycles->runtime, cycles->fleet, cycles->handlers, &request);
    cycle_reporter_note_start(job->reporter, job->serial);
    list_append(&cycles->active, &job->active_node);
}

/* Says why no cycle can start for want of an instance. Fills in the key's instance, if the job has a key. */
static struct cause *find_instance(const struct job_state *job, struct cycle_run_request *request)
{
    const struct key_hold *hold = cycle_demand_hold(job->demand);
    const struct cause *obstacle = pool_state_obstacle(request->state);
    if (hold && !(request->key_instance = key_hold_instance(hold, &request->epoch)))
        return cause_format("NoWorker", "the key is not ready: %s", key_hold_obstacle(hold).message);
    if (hold || pool_state_set_size(request->state, SET_SERVING))
        return NULL;
    return cause_format("NoWorker", "the pool %s has no ready instance%s%s",
                        pool_state_pool(request->state)->object.name, obstacle ? ": " : "",
                        obstacle ? obstacle->message : "");
}

static void check_key(const struct job_state *job)
{
    int64_t epoch = 0;
    const struct instance *instance = key_hold_instance(cycle_demand_hold(job->demand), &epoch);
    cycle_run_check_key(job->run, instance, epoch);
}

static void set_timer(const struct job_state *job, const char *name, instant at, instant now)
{
    reconciler_after(job->cycles->reconciler, job->key, name, at - now);
}

static void advance(struct job_state *job)
{
    const struct runtime *runtime = job->cycles->runtime;
    struct pool_state *state = fleet_pool(job->cycles->fleet, job->spec->pool_key);
    instant now = clock_monotonic(runtime->process);
    struct cycle_run_request request = {.job = job->spec, .state = state};
    struct cycle_view view = {.job = job->spec,
                              .serial = job->serial,
                              .ended_at = job->ended_at,
                              .waits_until = job->waits_until,
                              .running = job->run != NULL,
                              .ending = runtime->ending};
    cycle_reporter_observe(job->reporter, job->run, &view, now);
    AUTO_FREE struct cause *obstacle = cycle_check(job->spec, pool_state_pool(state), &view.call_timeout);
    bool wanted = state && !obstacle && !cycle_is_unwanted(job->spec);
    if (!job->run)
        cycle_demand_update(job->demand, job->spec, wanted ? pool_state_pool(state) : NULL);
    if (job->run && cycle_demand_hold(job->demand))
        check_key(job);
    if (!job->run && wanted)
        obstacle = find_instance(job, &request);
    view.obstacle = obstacle;

    struct cycle_plan plan = cycle_decide(&view, now);
    if (plan.stop)
        cycle_run_stop(job->run);
    if (plan.start)
        start_cycle(job, request, now);
    if (plan.report)
        cycle_reporter_write(job->reporter, job->spec, job->run, &plan);
    job->settled = !job->run && !cycle_reporter_is_writing(job->reporter) && !plan.running.holds;
    set_timer(job, "next-cycle", plan.next_cycle_at, now);
    /* No event tells of a running cycle's progress, so it is looked at once a period. */
    set_timer(job, "report", job->run ? MIN(plan.next_report_at, now + REPORT_PERIOD) : plan.next_report_at, now);
}

/* A job of the same name starts only when nothing of the deleted one is left. */
static struct job_state *job_for(struct cycles *cycles, const char *key)
{
    const struct cycle_job *spec = informer_get(cycles->runtime->caches.cycles, key);
    struct job_state *job = map_get(&cycles->jobs, key, struct job_state, node);
    if (job && spec && text_equal(spec->object.uid, job->spec->object.uid)) {
        object_retain(spec);
        object_release(job->spec);
        job->spec = spec;
        return job;
    }
    if (job && job->run)
        cycle_run_stop(job->run);
    if (job && (job->run || cycle_reporter_is_writing(job->reporter)))
        return NULL;
    if (job)
        job_free(job);
    return spec ? job_new(cycles, spec) : NULL;
}

static void reconcile(void *context, const char *key, struct work *work)
{
    struct job_state *job = job_for(context, key);
    if (job)
        advance(job);
    work_done(work);
}

static void on_job_changed(void *context, const void *before, const void *after)
{
    struct cycles *cycles = context;
    const struct cycle_job *spec = after ? after : before;
    reconciler_enqueue(cycles->reconciler, spec->object.key);
}

static void tell_runs(const struct cycles *cycles, const struct instance *instance, bool gone)
{
    if (!instance_is_pinned(instance))
        return;
    list_for_each(job, &cycles->active, struct job_state, active_node)
        cycle_run_on_instance(job->run, instance, gone);
}

static void on_instance_changed(void *context, struct instance *instance)
{
    tell_runs(context, instance, false);
}

static void on_instance_gone(void *context, struct instance *instance, UNUSED struct pool_state *former)
{
    tell_runs(context, instance, true);
}

struct cycles *cycles_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers,
                            struct key_holds *holds)
{
    struct cycles *cycles = memory_new(struct cycles);
    cycles->runtime = runtime;
    cycles->fleet = fleet;
    cycles->handlers = handlers;
    map_init(&cycles->jobs, &runtime->process->hash_seed);
    cycles->reconciler = reconciler_new(runtime, "cycle", reconcile, cycles);
    cycles->demands = cycle_demands_new(runtime, fleet, holds, cycles->reconciler);
    cycles->listener = (struct fleet_listener){
        .context = cycles, .instance_changed = on_instance_changed, .instance_gone = on_instance_gone};
    fleet_listen(fleet, &cycles->listener);
    informer_subscribe(runtime->caches.cycles, &cycles->subscription, on_job_changed, cycles);
    informer_for_each(spec, runtime->caches.cycles, struct cycle_job) {
        /* A key must be held before its own first reconcile, which would find it idle. */
        if (spec->order.key)
            advance(job_new(cycles, spec));
        else
            reconciler_enqueue(cycles->reconciler, spec->object.key);
    }
    return cycles;
}

bool cycles_wind_down(struct cycles *cycles)
{
    bool settled = true;
    map_for_each(job, &cycles->jobs, struct job_state, node) {
        if (!cycles->winding_down)
            job_enqueue(job);
        settled &= job->settled;
    }
    cycles->winding_down = true;
    return settled;
}

void cycles_stop(struct cycles *cycles)
{
    informer_unsubscribe(&cycles->subscription);
    fleet_unlisten(&cycles->listener);
    map_for_each(job, &cycles->jobs, struct job_state, node)
        job_free(job);
    cycle_demands_free(cycles->demands);
    reconciler_free(cycles->reconciler);
    free(cycles);
}
