/*
 * A write, and then the wait until a cache shows it, or shows what it conflicted with. So the writer's next decision
 * does not rest on a stale view.
 *
 * The callbacks run from the loop, and never after a cancel. The handle is void after `done` and after a cancel.
 */
#pragma once

#include "informer/informer.h"

struct cached_write;

struct cached_write_options {
    struct informer *cache;
    const struct object *basis; /* the cached object that the write is conditional on; NULL for a create */
    /* Waits for the cache however long it takes. Otherwise `done` gets a failure after FRESHNESS_DEADLINE. */
    bool patient;
    /* Hears the server's answer, and must not cancel the write. If it returns false, `done` follows without a wait. */
    bool (*answered)(void *context, const struct kube_response *response);
    /* `failure` is NULL unless the cache was too late. */
    void (*done)(void *context, const char *failure);
    void *context;
};

struct cached_write *cached_write_start(struct kube_client *client, const struct kube_request *request,
                                        const struct cached_write_options *options);
/* Takes NULL. */
void cached_write_cancel(struct cached_write *write);
/* Whether the outcome means that the object had changed, gone or been created meanwhile. */
bool cached_write_lost_race(enum kube_outcome outcome);
