/* The app of one pod, through all its restarts. It does what each call's script says, and keeps no state. */
#pragma once

#include "test/sim/history/history.h"

/* The exit code after SIGKILL. */
#define KILLED 137

struct app;
struct app_job;

enum app_outcome { APP_JOB_SUCCEEDED, APP_JOB_FAILED, APP_JOB_KILLED };

/* Runs once, from the loop or from app_stop, unless the job is aborted. The result lasts until the run ends. */
typedef void app_job_done(void *context, enum app_outcome outcome, const char *result);
/* Finds the header or variable with a name such as "Epoch", or gives NULL. */
typedef const char *app_fact_reader(const void *source, const char *name);

struct app *app_new(struct world *world, struct history *history, struct pod_record *pod);
const struct pod_record *app_pod(const struct app *app);
void app_start(struct app *app);
/* Does nothing if it does not run. */
void app_stop(struct app *app, bool crashed);

/* Fills in what Berth has told the app. Without the fact "Call" it is a request. */
struct work app_describe(struct app *app, app_fact_reader *read, const void *source, const char *script);
/* `step` is a cycle's, or NULL. */
struct app_job *app_run(struct app *app, struct work work, const char *step, app_job_done *done, void *context);
/* The caller has hung up, and the job goes on. */
void app_job_leave(struct app_job *job);
void app_job_abort(struct app_job *job);
