/*
 * Where the world reports what happens, for the trace and the checks. The checks know what apps and users saw, the
 * API's log, and the faults. They never look into Berth.
 */
#pragma once

#include "test/sim/history/records.h"

struct history;

/* Observes the API server from now on. */
struct history *history_new(struct world *world);
struct records *history_records(struct history *history);

void history_app_began(struct history *history, struct pod_record *pod);
/* Its open work must be ended afterwards. An app that got no SIGTERM counts as crashed. */
void history_app_stopping(struct history *history, struct pod_record *pod, bool crashed);
void history_app_stopped(struct history *history, struct pod_record *pod, bool crashed);
void history_dialled(struct history *history, struct pod_record *pod, struct host *by, bool accepted);

/* The work must last until the run ends. */
void history_work_began(struct history *history, struct work *work);
/* Its caller has hung up. */
void history_work_left(struct history *history, struct work *work);
void history_work_ended(struct history *history, struct work *work, bool succeeded);

/* A controller is sending something that only the leader may. */
void history_leader_acts(struct history *history, struct host *host, const char *what);
