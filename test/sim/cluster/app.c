#include "test/sim/cluster/app.h"

#include "base/text.h"
#include "test/sim/core/host.h"
#include "test/sim/core/trouble.h"

/* Past every timeout that the runs give a handler. */
#define SLOWEST_HANDLER (25 * SECOND)

struct app {
    struct world *world;
    struct history *history;
    struct pod_record *pod;
    struct list jobs;
};

struct app_job {
    struct list_node node;
    struct app *app;
    struct work work;
    bool fails, maps;
    app_job_done *done;
    void *context;
};

struct app *app_new(struct world *world, struct history *history, struct pod_record *pod)
{
    struct app *app = world_new(world, struct app);
    *app = (struct app){world, history, pod};
    return app;
}

const struct pod_record *app_pod(const struct app *app)
{
    return app->pod;
}

void app_start(struct app *app)
{
    history_app_began(app->history, app->pod);
}

static void end(struct app_job *job, bool succeeded)
{
    list_remove(&job->node);
    history_work_ended(job->app->history, &job->work, succeeded);
}

void app_stop(struct app *app, bool crashed)
{
    if (!app->pod->life)
        return;
    history_app_stopping(app->history, app->pod, crashed);
    list_for_each(job, &app->jobs, struct app_job, node) {
        end(job, false);
        job->done(job->context, APP_JOB_KILLED, "");
    }
    history_app_stopped(app->history, app->pod, crashed);
}

static int64_t read_number(app_fact_reader *read, const void *source, const char *name)
{
    const char *text = read(source, name);
    return text ? strtoll(text, NULL, 10) : 0;
}

struct work app_describe(struct app *app, app_fact_reader *read, const void *source, const char *script)
{
    static const char *const calls[] = {"construct", "close", "idle-check", "task", "cycle"};
    struct work work = {
        .kind = WORK_REQUEST,
        .pod = app->pod,
        .epoch = read_number(read, source, "Epoch"),
        .attempt = read_number(read, source, "Attempt"),
        .serial = read_number(read, source, "Serial"),
        .script = script_parse(script),
    };
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++) {
        if (text_equal(read(source, "Call"), calls[i]))
            work.kind = (enum work_kind)i;
    }
    /* No key of a run has a percent sign, so decoding does no harm to a variable. */
    AUTO_BUFFER struct buffer key = {0};
    if (read(source, "Key") && percent_decode(&key, slice_of(read(source, "Key"))))
        work.key = world_format(app->world, "%s/%s", app->pod->pool->node.key, key.data);
    return work;
}

static void finish(void *context)
{
    struct app_job *job = context;
    struct world *world = job->app->world;
    if (job->work.over)
        return;
    end(job, !job->fails);
    struct script_text script = script_format(job->work.script);
    const char *result = job->maps ? world_format(world, "[\"%s\",\"%s\"]", script.text, script.text)
                                   : world_copy(world, script_result(job->work.script.id, job->work.attempt).text);
    job->done(job->context, job->fails ? APP_JOB_FAILED : APP_JOB_SUCCEEDED, result);
}

struct app_job *app_run(struct app *app, struct work work, const char *step, app_job_done *done, void *context)
{
    struct world *world = app->world;
    struct app_job *job = world_new(world, struct app_job);
    *job =
        (struct app_job){.app = app, .work = work, .maps = text_equal(step, "map"), .done = done, .context = context};
    job->fails =
        work.kind == WORK_IDLE_CHECK ? chance(world, 15) : work.attempt && work.attempt <= work.script.failures;
    duration takes = work.script.id ? work.script.takes : roll_low(world, 1, 400);
    if (work.kind != WORK_REQUEST) {
        if (trouble_strikes(world, TROUBLE_SLOW_HANDLER, app->pod->name, NULL, 50))
            takes += roll(world, SECOND, SLOWEST_HANDLER);
        job->fails |= trouble_strikes(world, TROUBLE_FAILING_HANDLER, app->pod->name, NULL, 80) != NULL;
    }
    list_append(&app->jobs, &job->node);
    history_work_began(app->history, &job->work);
    later(world->host, takes, finish, job);
    return job;
}

void app_job_leave(struct app_job *job)
{
    history_work_left(job->app->history, &job->work);
}

void app_job_abort(struct app_job *job)
{
    if (!job->work.over)
        end(job, false);
}
