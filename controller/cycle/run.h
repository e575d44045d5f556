/*
 * One cycle in flight. It works from the job and the Pool as they were when it started.
 *
 * `ended` runs exactly once, from the loop, unless the run is abandoned first. The handle is void after either.
 */
#pragma once

#include "controller/cycle/tally.h"
#include "controller/fleet/fleet.h"
#include "controller/handler/handler_client.h"

struct cycle_run;

struct cycle_run_request {
    const struct cycle_job *job;
    const struct pool_state *state; /* it must have a ready instance, unless there is a key's */
    struct instance *key_instance;
    int64_t epoch, serial;
    size_t offset; /* spreads jobs over a pool */
    void *context;
    /* Takes the record over. */
    void (*ended)(void *context, struct cycle_record record);
};

struct cycle_run *cycle_run_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers,
                                  const struct cycle_run_request *request);
/* Gives it a moment to end by itself, then stops its calls and makes no more. */
void cycle_run_stop(struct cycle_run *run);
/* For a run on a key, given where the key is now: stops it at once if that has changed. */
void cycle_run_check_key(struct cycle_run *run, const struct instance *instance, int64_t epoch);
/* Takes NULL. */
void cycle_run_abandon(struct cycle_run *run);
/* Call it when the fleet says that an instance has changed or gone. */
void cycle_run_on_instance(struct cycle_run *run, const struct instance *instance, bool gone);
/* `status.running`. */
cJSON *cycle_run_progress(const struct cycle_run *run);
int cycle_run_calls_done(const struct cycle_run *run);
