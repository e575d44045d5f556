/*
 * A pool of connections: one libcurl multi handle, driven by the loop.
 *
 * libcurl cannot be told to drop one connection, so a pool with a suspect one is retired whole: it finishes the
 * transfers that it has, and frees itself after the last.
 */
#pragma once

#include "base/list.h"
#include "base/loop.h"

#include <curl/curl.h>

struct connections;

/* The callbacks run outside libcurl, so they may add and remove any transfer. */
struct transfer {
    CURL *easy;
    void (*arrived)(struct transfer *transfer);
    void (*finished)(struct transfer *transfer, CURLcode code);

    struct connections *pool;
    struct list_node node;
};

struct connections *connections_new(struct loop *loop);
/* Takes NULL. */
void connections_retire(struct connections *pool);
/* For the end of the process: frees retired pools that have no transfers, without waiting for the loop. */
void connections_free_retired(void);

void transfer_start(struct transfer *transfer, struct connections *pool);
/* Needed after `finished` too. Does nothing to a transfer that is in no pool. */
void transfer_stop(struct transfer *transfer);
/* From one of libcurl's callbacks: has `arrived` called once libcurl has returned, and before `finished`. */
void transfer_note_arrival(struct transfer *transfer);
