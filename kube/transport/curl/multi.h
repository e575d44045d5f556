/*
 * One libcurl multi handle, driven by the loop. It holds a set of connections.
 *
 * libcurl cannot be told to drop one connection, so a multi with a suspect one is retired whole. It finishes the jobs
 * that it has, and frees itself after the last.
 */
#pragma once

#include "base/list.h"
#include "base/loop.h"

#include <curl/curl.h>

struct multi;

/* An easy handle at work. The callbacks run outside libcurl, so they may start and stop any job. */
struct multi_job {
    CURL *easy;
    void (*arrived)(struct multi_job *job);
    void (*finished)(struct multi_job *job, CURLcode code);

    struct multi *multi; /* these two are multi.c's */
    struct list_node node;
};

struct multi *multi_new(struct loop *loop);
/* It stays in `retired` until it has freed itself. Takes NULL. */
void multi_retire(struct multi *multi, struct list *retired);
/* Frees the retired ones that have no jobs, without waiting for the loop. */
void multi_free_retired(struct list *retired);

void multi_job_start(struct multi_job *job, struct multi *multi);
/* Needed after `finished` too. Does nothing to a job that is not started. */
void multi_job_stop(struct multi_job *job);
/* Has `arrived` called once libcurl has returned, and before `finished`. For libcurl's callbacks, and `arrived`. */
void multi_job_note_arrival(struct multi_job *job);
