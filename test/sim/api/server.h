/*
 * A model of the Kubernetes API server, in memory. It answers a request at once, and has no faults and no latency of
 * its own. The same requests at the same times, with the same random numbers, give the same bytes.
 * test/e2e/test_sim_store.py compares it with the real server.
 *
 * catalog.h lists the kinds. read.h, write.h, watch.h, selector.h and strategy.h say what is modelled of each part.
 * Left out everywhere: authentication, admission, validation, and namespaces as objects, so every namespace exists. A
 * path, parameter, selector or kind of patch that is not modelled gets 501, which a simulation should treat as a bug.
 */
#pragma once

#include "base/process.h"
#include "test/sim/api/storage.h"
#include "test/sim/api/watch.h"

struct api_server;

struct api_server_options {
    /*
     * A bookmark has the version of the last change to its own kind, as with an etcd that never reports progress.
     * Otherwise it has the latest version, as just after such a report.
     */
    bool stale_bookmarks;
};

/* The process gives the time, the UIDs and the watches' timers. It and the catalog must outlive the server. */
struct api_server *api_server_new(struct process *process, const struct api_catalog *catalog,
                                  struct api_server_options options);
/* Every watch must have been closed. */
void api_server_free(struct api_server *server);

/* Nothing that it points to is kept, except `author` and `context`. */
struct api_request {
    const char *method;
    const char *target;                /* the path and the query, escaped */
    const char *accept, *content_type; /* each may be NULL */
    struct slice body;
    const void *author; /* handed to observers, and never read */
    /*
     * For a watch; may be NULL. It runs when the watch had nothing to read, and now has an event or has ended. It runs
     * inside another request or a timer, so it must not call the server or any watch: start a timer instead.
     */
    void (*ready)(void *context);
    void *context;
};

struct api_response {
    int status;
    /* Set if a watch was opened. It may have events already, for which `ready` does not run. */
    struct api_watch *watch;
};

/* Appends the answer's body to `out`. A watch appends nothing. */
struct api_response api_server_handle(struct api_server *server, const struct api_request *request, struct buffer *out);

/* Embedded in its owner. Stop it with list_remove(&observer->node). */
struct api_observer {
    struct list_node node;
    /* Runs inside the request, for each change in order. It may read directly, but must not send or compact. */
    void (*changed)(struct api_observer *observer, const struct api_change *change);
};

void api_server_observe(struct api_server *server, struct api_observer *observer);

/* Direct reads of the latest state. A NULL namespace is for a cluster-scoped kind. */
const struct api_object *api_server_get(const struct api_server *server, const char *plural, const char *namespace,
                                        const char *name);
void api_server_walk(const struct api_server *server, const char *plural, api_visitor *visit, void *context);

/* Watches and continue tokens from before now get 410, and old versions are freed. Open watches go on. */
void api_server_compact(struct api_server *server);
