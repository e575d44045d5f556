#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "controller/cycle/job.h"
#include "controller/runtime/write.h"

static bool is_empty(const struct cycle_day *day)
{
    return !day->succeeded && !day->failed;
}

/* Each job has its own moment in the period, so that jobs that started together do not report together. */
static instant next_turn(const struct job *job)
{
    /* Steps of the golden ratio fill the period evenly for any number of jobs. */
    duration moment = (duration)job->offset * 6181;
    return job->reported_at + REPORT_PERIOD - (job->reported_at + moment) % REPORT_PERIOD;
}

instant job_report_due_at(const struct job *job, instant now)
{
    /* Whoever has just made the job learns at once whether it works. */
    if (tally_last(&job->tally) && !job->spec->status.succeeding.present)
        return now;
    if (job->unreported || (job->run && run_calls_done(job->run) != job->reported_calls))
        return next_turn(job);
    const struct cycle_status *status = &job->spec->status;
    if (is_empty(&status->today) && is_empty(&status->yesterday))
        return NEVER;
    return now + (job->tally.today.day + 1) * DAY - clock_wall(job->cycles->runtime->process);
}

static void on_written(void *context, enum write_outcome outcome, const char *message)
{
    struct job *job = context;
    job->is_writing = false;
    job->refusals = outcome == WRITE_REFUSED ? job->refusals + 1 : 0;
    if (outcome != WRITE_DONE) {
        job->unreported = true;
        job->reported_at -= REPORT_PERIOD;
    }
    if (outcome == WRITE_REFUSED) {
        log_warn(job->cycles->runtime->process, "cannot report on a CycleJob", "job", job->key, "error", message);
        job->write_allowed_at = clock_monotonic(job->cycles->runtime->process) +
                                random_backoff(job->cycles->runtime->process, job->refusals, SECOND, MINUTE);
    }
    job_enqueue(job);
}

static struct condition succeeding_condition(const struct job *job)
{
    const struct cycle_record *last = tally_last(&job->tally);
    const struct condition *recorded = &job->spec->status.succeeding;
    if (!last)
        return *recorded;
    return last->reason ? condition_of(false, last->reason, last->message) : condition_of(true, "Succeeded", "");
}

static void add_condition(struct job *job, cJSON *status, const char *type, struct condition wanted,
                          const struct condition *recorded)
{
    const struct object *object = &job->spec->object;
    condition_append(status, type, wanted, recorded, object->generation, clock_wall(job->cycles->runtime->process));
    if (wanted.holds || text_equal(wanted.reason, recorded->reason))
        return;
    bool routine = cycle_is_unwanted(job->spec) || job->cycles->runtime->ending;
    kube_event(job->cycles->runtime->events, object, routine ? EVENT_NORMAL : EVENT_WARNING, wanted.reason, "%s",
               wanted.message);
}

void job_report(struct job *job, const struct cycle_plan *plan)
{
    const struct cycle_job *spec = job->spec;
    const struct runtime *runtime = job->cycles->runtime;
    struct permit permit = plan->permit;
    cJSON *status = cJSON_CreateObject();
    json_set_integer(status, "observedGeneration", spec->object.generation);
    json_set_integer(status, "serial", job->started);
    json_set_integer(status, "reservedSerial", permit.serial);
    json_set_string(status, "callTimeout", permit.call_timeout ? duration_format(permit.call_timeout).text : NULL);
    json_set(status, "running", job->run ? run_progress(job->run) : cJSON_CreateNull());
    tally_roll(&job->tally, clock_wall(runtime->process));
    tally_encode(&job->tally, status);
    add_condition(job, status, "Running", plan->running, &spec->status.running);
    if (succeeding_condition(job).reason)
        add_condition(job, status, "Succeeding", succeeding_condition(job), &spec->status.succeeding);
    /* A write that changes nothing would count as refused. */
    json_set_time(status, "reportedAt", clock_wall(runtime->process));

    job->writing = permit;
    job->is_writing = true;
    job->unreported = false;
    job->reported_at = clock_monotonic(runtime->process);
    job->reported_calls = job->run ? run_calls_done(job->run) : 0;
    write_start(runtime, (struct write){WRITE_STATUS, runtime->caches.cycles, spec, status}, on_written, job);
}
