/*
 * What the agent remembers of each run, by ID. Whichever request names an ID first decides what becomes of it, so a
 * run starts at most once, and not at all after a stop or an attach.
 *
 * A record of a run that has ended goes when it is removed, when it is old, or when newer ones need its room. It stays
 * readable for those who watch it.
 */
#pragma once

#include "agent/runs/execution.h"

#define RECORDS_MAX_RUNNING 1024
/* Of the results that are kept until the controller has stored them. */
#define RECORDS_MAX_KEPT 2048
#define RECORDS_MAX_KEPT_BYTES ((size_t)64 * 1024 * 1024)

struct records;
struct record;

/* Embedded in its owner, who sets `ended`. */
struct record_watch {
    struct list_node node;
    struct record *record;
    /* Runs from the loop, if the run ends during the watch. It may end this watch, but no other. */
    void (*ended)(struct record_watch *watch);
};

/* The host is copied. `restarted` says that an earlier agent in this container may have started runs. */
struct records *records_new(const struct execution_host *host, bool restarted);
/* Every watch must have ended. Kills the commands that still run. */
void records_free(struct records *records);

/* Each gives the ID's record, which is valid until the next of these calls unless it is watched. */
struct record *records_attach(struct records *records, const char *id);
struct record *records_stop(struct records *records, const char *id);
/* NULL if nothing has started, and nothing is remembered. */
struct record *records_start(struct records *records, const char *id, const struct agent_order *order,
                             const struct spool *payload, struct error *error);
/* The controller no longer needs the result. An ID that is barred stays so. */
void records_remove(struct records *records, const char *id);

void record_watch(struct record *record, struct record_watch *watch);
/* `reported` says that the whole result has been sent. Takes a watch that has not begun. */
void record_unwatch(struct record_watch *watch, bool reported);
/* False while it runs. */
bool record_report(const struct record *record, struct agent_report *report);
const struct spool *record_stream(const struct record *record, size_t stream);
