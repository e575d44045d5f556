/* What the CycleJob reconciler remembers during a term, shared by its files. */
#pragma once

#include "controller/cycle/decide.h"
#include "controller/cycle/run.h"
#include "controller/resource/hold.h"
#include "controller/runtime/reconciler.h"

struct cycles {
    const struct runtime *runtime;
    struct fleet *fleet;
    struct handler_client *handlers;
    struct resources *resources;
    struct reconciler *reconciler;
    struct informer_subscription subscription;
    struct fleet_listener listener;
    struct map jobs, sites;
    struct list active; /* jobs with a cycle in flight */
    size_t jobs_made;
    bool winding_down;
};

/* The jobs that name one pool, whether or not it exists. */
struct site {
    struct map_node node;
    char *pool_key;
    struct list jobs;
    int demand;
    bool had_workers;
};

struct job {
    struct map_node node;
    struct list_node site_node, active_node;
    struct cycles *cycles;
    char *key;
    const struct cycle_job *spec; /* the latest version */
    size_t offset;

    struct site *site;
    bool needs_instance;
    struct key_hold *hold;
    char *held; /* the pool's UID and the key */

    struct run *run;
    struct tally tally;
    int64_t serial;  /* the highest that may have been used */
    int64_t started; /* the serial of the last cycle that is known to have started */
    instant ended_at, waits_until;

    struct permit writing;
    instant reported_at, write_allowed_at;
    int reported_calls; /* of the running cycle */
    unsigned refusals;
    bool is_writing, unreported;
    bool settled; /* it neither runs nor owes a report */
};

void job_enqueue(const struct job *job);

/* Asks the job's pool for what it needs: an instance, its key, or nothing if it is not `wanted`. */
void job_update_site(struct job *job, struct group *group, bool wanted);
void job_leave_site(struct job *job);
void cycles_listen(struct cycles *cycles);

/* When the next regular report is due, or NEVER. */
instant job_report_due_at(const struct job *job, instant now);
/* Cycles go on meanwhile. The job must live until `is_writing` is false. */
void job_report(struct job *job, const struct cycle_plan *plan);
