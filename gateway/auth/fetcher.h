/* How documents come from servers outside the cluster. curl/fetcher.h has the real one, and a test may bring its own.
 */
#pragma once

#include "base/slice.h"
#include "base/time.h"

/* Each implementation has its own struct behind this handle. */
struct fetch;

struct fetch_request {
    const char *url;
    size_t max_size;
    duration timeout;
    /* Runs once, from the loop, unless the fetch is cancelled first. `failure` is NULL if `body` came with a 200. */
    void (*done)(void *context, const char *failure, struct slice body);
    void *context;
};

struct fetcher {
    /* A GET that follows no redirect. The fetch frees itself after `done`. */
    struct fetch *(*start)(struct fetcher *fetcher, const struct fetch_request *request);
    void (*cancel)(struct fetch *fetch);
};
