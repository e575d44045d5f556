/* Works out when a job's next report is due, and composes it. */
#include "controller/cycle/reporter.h"

#include "base/random.h"
#include "base/text.h"
#include "controller/runtime/write.h"

/* Instants are monotonic. */
struct cycle_reporter {
    const struct runtime *runtime;
    struct reconciler *jobs;
    const char *key;
    size_t offset;
    struct tally tally;
    int64_t started; /* the serial of the last cycle that is known to have started */
    bool unreported;
    int reported_calls; /* of the running cycle */
    instant reported_at, write_allowed_at;
    unsigned refusals;
    bool is_writing;
    struct permit writing;
};

struct cycle_reporter *cycle_reporter_new(const struct runtime *runtime, struct reconciler *jobs, const char *key,
                                          const struct cycle_status *reported, size_t offset)
{
    struct cycle_reporter *reporter = memory_new(struct cycle_reporter);
    *reporter = (struct cycle_reporter){
        runtime, jobs, key, offset, .started = reported->serial, .reported_at = clock_monotonic(runtime->process)};
    tally_init(&reporter->tally, reported);
    return reporter;
}

void cycle_reporter_free(struct cycle_reporter *reporter)
{
    tally_destroy(&reporter->tally);
    free(reporter);
}

const struct tally *cycle_reporter_tally(const struct cycle_reporter *reporter)
{
    return &reporter->tally;
}

bool cycle_reporter_is_writing(const struct cycle_reporter *reporter)
{
    return reporter->is_writing;
}

void cycle_reporter_note_start(struct cycle_reporter *reporter, int64_t serial)
{
    reporter->started = serial;
    reporter->unreported = true;
}

void cycle_reporter_note_end(struct cycle_reporter *reporter, struct cycle_record record)
{
    tally_add(&reporter->tally, record);
    reporter->unreported = true;
}

static bool is_empty(const struct cycle_day *day)
{
    return !day->succeeded && !day->failed;
}

/* Each job has its own moment in the period, so that jobs that started together do not report together. */
static instant next_turn(const struct cycle_reporter *reporter)
{
    /* Steps of the golden ratio fill the period evenly for any number of jobs. */
    duration moment = (duration)reporter->offset * 6181;
    return reporter->reported_at + REPORT_PERIOD - (reporter->reported_at + moment) % REPORT_PERIOD;
}

static instant due_at(const struct cycle_reporter *reporter, const struct cycle_status *status,
                      const struct cycle_run *run, instant now)
{
    /* Whoever has just made the job learns at once whether it works. */
    if (tally_last(&reporter->tally) && !status->succeeding.present)
        return now;
    if (reporter->unreported || (run && cycle_run_calls_done(run) != reporter->reported_calls))
        return next_turn(reporter);
    if (is_empty(&status->today) && is_empty(&status->yesterday))
        return NEVER;
    /* The counters move on at midnight. */
    return now + (reporter->tally.today.day + 1) * DAY - clock_wall(reporter->runtime->process);
}

void cycle_reporter_observe(const struct cycle_reporter *reporter, const struct cycle_run *run, struct cycle_view *view,
                            instant now)
{
    view->report_at = due_at(reporter, &view->job->status, run, now);
    view->write_allowed_at = reporter->write_allowed_at;
    view->unreported = reporter->unreported;
    view->writing = reporter->is_writing ? &reporter->writing : NULL;
}

static void on_written(void *context, enum write_outcome outcome, const char *message)
{
    struct cycle_reporter *reporter = context;
    const struct process *process = reporter->runtime->process;
    reporter->is_writing = false;
    reporter->refusals = outcome == WRITE_REFUSED ? reporter->refusals + 1 : 0;
    if (outcome != WRITE_DONE) {
        reporter->unreported = true;
        reporter->reported_at -= REPORT_PERIOD;
    }
    if (outcome == WRITE_REFUSED) {
        log_warn(process, "cannot report on a CycleJob", "job", reporter->key, "error", message);
        reporter->write_allowed_at =
            clock_monotonic(process) + random_backoff(process, reporter->refusals, SECOND, MINUTE);
    }
    reconciler_enqueue(reporter->jobs, reporter->key);
}

static struct condition succeeding_condition(const struct tally *tally, const struct cycle_job *job)
{
    const struct cycle_record *last = tally_last(tally);
    if (!last)
        return job->status.succeeding;
    return last->reason ? condition_of(false, last->reason, last->message) : condition_of(true, "Succeeded", "");
}

static void add_condition(const struct runtime *runtime, const struct cycle_job *job, cJSON *status, const char *type,
                          struct condition wanted, const struct condition *recorded)
{
    if (!wanted.present)
        return;
    condition_append(status, type, wanted, recorded, job->object.generation, clock_wall(runtime->process));
    if (wanted.holds || text_equal(wanted.reason, recorded->reason))
        return;
    bool routine = cycle_is_unwanted(job) || runtime->ending;
    kube_event(runtime->events, &job->object, routine ? EVENT_NORMAL : EVENT_WARNING, wanted.reason, "%s",
               wanted.message);
}

void cycle_reporter_write(struct cycle_reporter *reporter, const struct cycle_job *job, const struct cycle_run *run,
                          const struct cycle_plan *plan)
{
    const struct runtime *runtime = reporter->runtime;
    struct permit permit = plan->permit;
    cJSON *status = cJSON_CreateObject();
    json_set_integer(status, "observedGeneration", job->object.generation);
    json_set_integer(status, "serial", reporter->started);
    json_set_integer(status, "reservedSerial", permit.serial);
    json_set_string(status, "callTimeout", permit.call_timeout ? duration_format(permit.call_timeout).text : NULL);
    json_set(status, "running", run ? cycle_run_progress(run) : cJSON_CreateNull());
    tally_roll(&reporter->tally, clock_wall(runtime->process));
    tally_encode(&reporter->tally, status);
    add_condition(runtime, job, status, "Running", plan->running, &job->status.running);
    add_condition(runtime, job, status, "Succeeding", succeeding_condition(&reporter->tally, job),
                  &job->status.succeeding);
    /* A write that changes nothing would count as refused. */
    json_set_time(status, "reportedAt", clock_wall(runtime->process));

    reporter->writing = permit;
    reporter->is_writing = true;
    reporter->unreported = false;
    reporter->reported_at = clock_monotonic(runtime->process);
    reporter->reported_calls = run ? cycle_run_calls_done(run) : 0;
    write_start(runtime, (struct write){WRITE_STATUS, runtime->caches.cycles, job, status}, on_written, reporter);
}
