/*
 * The app of an instance: those of its containers whose restart or end loses a key's memory.
 *
 * A claim, a key and a Task record which runs of those containers they began in, as `NAME=ID,NAME=ID`. The record names
 * its containers, so checking it needs no Pool, and editing `appContainers` disturbs nothing that is bound.
 */
#pragma once

#include "api/pool.h"

#define RUN_ID_SIZE 13

/* A container or a native sidecar. */
struct container {
    char *name;
    char run[RUN_ID_SIZE]; /* changes with every restart; empty until the kubelet has reported the container */
    bool own;              /* one of the template's `containers` */
    bool running;
    bool ended; /* and the kubelet will not start it again */
};

struct containers {
    struct container *all;
    int count;
};

void containers_decode(struct containers *containers, const cJSON *pod);
void containers_destroy(struct containers *containers);

/* Whether a container of this name belongs to the app, given that it is one of the template's `containers` or not. */
bool app_includes(const struct pool *pool, const char *container, bool own);

struct pod;

/* The record of the app's present runs, for the caller to free. NULL if the kubelet has reported none of them. */
char *app_record(const struct pod *pod, const struct pool *pool);

enum app_change {
    APP_UNCHANGED,
    APP_STOPPED,   /* one of its containers does not run */
    APP_RESTARTED, /* all run, but not all as they did */
};

/* What has become of the app since `record` was taken. Without one, the pod's sum of `restarts` then decides. */
enum app_change app_change_since(const struct pod *pod, const char *record, int restarts);
/* Whether every one of the runs in `record` has been replaced by another. False without a record. */
bool app_replaced_since(const struct pod *pod, const char *record);
/* Whether any of the app's containers has stopped, started or been replaced between two versions of a pod. */
bool app_differs(const struct pod *before, const struct pod *after, const struct pool *pool);

struct app_census {
    int containers, stopped, ended;
};

/* Counts only containers that the kubelet has reported. */
struct app_census app_census(const struct pod *pod, const struct pool *pool);
