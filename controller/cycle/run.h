/*
 * One cycle in flight. It works from the job and the Pool as they were when it started.
 *
 * `ended` runs exactly once, from the loop, unless the run is abandoned first. The handle is void after either.
 */
#pragma once

#include "controller/cycle/tally.h"
#include "controller/fleet/fleet.h"
#include "controller/handler/handler_client.h"

struct run;

struct run_request {
    const struct cycle_job *job;
    const struct group *group; /* it must have a ready instance, unless there is a key's */
    struct instance *key_instance;
    int64_t epoch, serial;
    size_t offset; /* spreads jobs over a pool */
    void *context;
    /* Takes the record over. */
    void (*ended)(void *context, struct cycle_record record);
};

struct run *run_start(const struct runtime *runtime, struct fleet *fleet, struct handler_client *handlers,
                      const struct run_request *request);
/* Gives it a moment to end by itself, then stops its calls and makes no more. */
void run_stop(struct run *run);
/* For a run on a key, given where the key is now: stops it at once if that has changed. */
void run_check_key(struct run *run, const struct instance *instance, int64_t epoch);
/* Takes NULL. */
void run_abandon(struct run *run);
/* For the fleet's listener. */
void run_on_instance(struct run *run, const struct instance *instance, bool gone);
/* `status.running`. */
cJSON *run_progress(const struct run *run);
int run_calls_done(const struct run *run);
