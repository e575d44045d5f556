/* The inside of an informer, for the files of this folder only. */
#pragma once

#include "informer/progress.h"
#include "informer/readers.h"
#include "informer/relist.h"

struct informer {
    struct process *process;
    struct source source;
    struct store store;
    char *version;
    bool relisting; /* from the moment that a list is needed until it has been applied */

    struct relist relist;
    struct watch watch;
    struct timer retry;
    duration watch_timeout;
    instant watch_began;
    bool watch_delivered;
    unsigned failures;
    enum kube_outcome reported; /* the trouble that the log last told of */
    char *refusal;
    bool optional;

    /* A second watch has brought this version, so the main one must too, or it has stalled. */
    char *owed_version;
    struct timer stall_check;

    struct readers readers;
    struct progress progress;
    instant confirmed_at;
    struct metrics_collector collector;
};

/* Applies a watch's event unless the store has it already. Either watch may be first. */
void informer_apply(struct informer *informer, struct watch *watch, enum watch_change change, const cJSON *object);
/* The store is known to equal the collection at this version. */
void informer_advance(struct informer *informer, const char *version);
void informer_relist(struct informer *informer);
