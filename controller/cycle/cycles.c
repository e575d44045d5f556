#include "controller/cycle/cycles.h"

#include "base/log.h"
#include "base/metrics.h"
#include "base/text.h"
#include "controller/cycle/job.h"

static const struct metric cycles_total = {"berth_cycles_total", "Cycles that ended.", METRIC_COUNTER, {"outcome"}};
static const struct metric lateness = {"berth_cycle_lateness_seconds", "From when a cycle was due to when it started.",
                                       METRIC_HISTOGRAM};

void job_enqueue(const struct job *job)
{
    reconciler_enqueue(job->cycles->reconciler, job->key);
}

static struct job *job_new(struct cycles *cycles, const struct cycle_job *spec)
{
    const struct cycle_status *status = &spec->status;
    instant now = clock_monotonic(cycles->runtime->process);
    struct job *job = memory_new(struct job);
    job->cycles = cycles;
    job->key = text_copy(spec->object.key);
    job->spec = object_retain(spec);
    job->offset = cycles->jobs_made++;
    job->serial = MAX(status->serial, status->reserved_serial);
    job->started = status->serial;
    job->waits_until = status->call_timeout ? now + status->call_timeout : 0;
    job->reported_at = now;
    tally_init(&job->tally, status);
    if (job->tally.last_end)
        job->ended_at = now - MAX(clock_wall(cycles->runtime->process) - job->tally.last_end, 0);
    map_insert(&cycles->jobs, &job->node, job->key);
    return job;
}

static void job_free(struct job *job)
{
    run_abandon(job->run);
    list_remove(&job->active_node);
    job_leave_site(job);
    reconciler_forget(job->cycles->reconciler, job->key);
    map_remove(&job->cycles->jobs, &job->node);
    tally_destroy(&job->tally);
    object_release(job->spec);
    free(job->key);
    free(job);
}

static void on_cycle_ended(void *context, struct cycle_record record)
{
    struct job *job = context;
    series_add(metric_series(job->cycles->runtime->process, &cycles_total, record.reason ? "Failed" : "Succeeded"), 1);
    if (record.reason)
        log_debug(job->cycles->runtime->process, "cycle failed", "job", job->key, "serial",
                  log_number(record.serial).text, "error", record.message);
    tally_add(&job->tally, record);
    job->run = NULL;
    list_remove(&job->active_node);
    /* The clock counts whole milliseconds, and a delay must not be cut short. */
    job->ended_at = clock_monotonic(job->cycles->runtime->process) + 1;
    job->unreported = true;
    job_enqueue(job);
}

static void start_cycle(struct job *job, struct run_request request, instant now)
{
    struct cycles *cycles = job->cycles;
    if (tally_last(&job->tally) && job->spec->status.running.holds)
        series_observe(metric_series(cycles->runtime->process, &lateness, NULL),
                       (double)(now - job->ended_at - job->spec->delay) / SECOND);
    request.serial = job->started = ++job->serial;
    request.offset = job->offset;
    request.context = job;
    request.ended = on_cycle_ended;
    job->run = run_start(cycles->runtime, cycles->fleet, cycles->handlers, &request);
    job->unreported = true;
    list_append(&cycles->active, &job->active_node);
}

/* Fills in the key's instance, if the job has a key. */
static struct cause *find_worker(const struct job *job, struct run_request *request)
{
    const struct group *group = request->group;
    if (job->hold && !(request->key_instance = key_hold_instance(job->hold, &request->epoch)))
        return cause_format("NoWorker", "the key is not ready: %s", key_hold_obstacle(job->hold).message);
    if (job->hold || group->serving.length)
        return NULL;
    return cause_format("NoWorker", "the pool %s has no ready instance%s%s", group->pool->object.name,
                        group->obstacle ? ": " : "", group->obstacle ? group->obstacle->message : "");
}

static void check_key(const struct job *job)
{
    int64_t epoch = 0;
    const struct instance *instance = key_hold_instance(job->hold, &epoch);
    run_check_key(job->run, instance, epoch);
}

static void set_timer(const struct job *job, const char *name, instant at, instant now)
{
    reconciler_after(job->cycles->reconciler, job->key, name, at - now);
}

static void advance(struct job *job)
{
    const struct runtime *runtime = job->cycles->runtime;
    struct group *group = fleet_group(job->cycles->fleet, job->spec->pool_key);
    instant now = clock_monotonic(runtime->process);
    struct run_request request = {.job = job->spec, .group = group};
    struct cycle_view view = {.job = job->spec,
                              .serial = job->serial,
                              .ended_at = job->ended_at,
                              .waits_until = job->waits_until,
                              .report_at = job_report_due_at(job, now),
                              .write_allowed_at = job->write_allowed_at,
                              .running = job->run != NULL,
                              .ending = runtime->ending,
                              .unreported = job->unreported,
                              .writing = job->is_writing ? &job->writing : NULL};
    AUTO_FREE struct cause *obstacle = cycle_check(job->spec, group ? group->pool : NULL, &view.call_timeout);
    bool wanted = group && !obstacle && !cycle_is_unwanted(job->spec);
    if (!job->run)
        job_update_site(job, group, wanted);
    if (job->run && job->hold)
        check_key(job);
    if (!job->run && wanted)
        obstacle = find_worker(job, &request);
    view.obstacle = obstacle;

    struct cycle_plan plan = cycle_decide(&view, now);
    if (plan.stop)
        run_stop(job->run);
    if (plan.start)
        start_cycle(job, request, now);
    if (plan.report)
        job_report(job, &plan);
    job->settled = !job->run && !job->is_writing && !plan.running.holds;
    set_timer(job, "next-cycle", plan.next_cycle_at, now);
    /* A running cycle's progress comes without a reconcile. */
    set_timer(job, "report", job->run ? MIN(plan.next_report_at, now + REPORT_PERIOD) : plan.next_report_at, now);
}

/* A job of the same name starts only when nothing of the deleted one is left. */
static struct job *job_for(struct cycles *cycles, const char *key)
{
    const struct cycle_job *spec = informer_get(cycles->runtime->caches.cycles, key);
    struct job *job = map_get(&cycles->jobs, key, struct job, node);
    if (job && spec && text_equal(spec->object.uid, job->spec->object.uid)) {
        object_retain(spec);
        object_release(job->spec);
        job->spec = spec;
        return job;
    }
    if (job && job->run)
        run_stop(job->run);
    if (job && (job->run || job->is_writing))
        return NULL;
    if (job)
        job_free(job);
    return spec ? job_new(cycles, spec) : NULL;
}

static void reconcile(void *context, const char *key, struct work *work)
{
    struct job *job = job_for(context, key);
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

struct cycles *cycles_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers,
                            struct resources *resources)
{
    struct cycles *cycles = memory_new(struct cycles);
    cycles->runtime = runtime;
    cycles->fleet = fleet;
    cycles->handlers = handlers;
    cycles->resources = resources;
    map_init(&cycles->jobs, &runtime->process->hash_seed);
    map_init(&cycles->sites, &runtime->process->hash_seed);
    cycles->reconciler = reconciler_new(runtime, "cycle", reconcile, cycles);
    cycles_listen(cycles);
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
    map_for_each(job, &cycles->jobs, struct job, node) {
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
    map_for_each(job, &cycles->jobs, struct job, node)
        job_free(job);
    reconciler_free(cycles->reconciler);
    free(cycles);
}
