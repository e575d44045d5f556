/* The two ways to read a collection from the server. Both are embedded in their owners, and neither retries. */
#pragma once

#include "informer/splitter.h"
#include "kube/client.h"

struct source {
    struct kube_client *client;
    const struct object_type *type;
    char *namespace;
    const char *selectors; /* query parameters, each after a "&" */
};

/* A consistent LIST, page by page. Set the first group of members and zero the rest. */
struct listing {
    const struct source *source;
    int page_size;
    bool metadata_only, first_page_only;
    duration answer_within;
    void (*item)(struct listing *listing, const cJSON *item);
    /* Runs once, unless the listing is stopped. On success, `version`, `whole` and `remaining` are set. */
    void (*done)(struct listing *listing, const struct kube_response *response);

    char *version;
    bool whole;
    int64_t remaining; /* objects after a first page, or -1 if the server does not say */
    struct splitter splitter;
    struct kube_call *call;
};

void listing_start(struct listing *listing);
/* Also frees the result of one that is done. */
void listing_stop(struct listing *listing);

enum watch_change { WATCH_OPENED, WATCH_PUT, WATCH_REMOVED, WATCH_BOOKMARK };

/* One watch. Set the first group of members and zero the rest. */
struct watch {
    const struct source *source;
    /* `object` is the event's JSON, and NULL for WATCH_OPENED. Must not stop the watch. */
    void (*event)(struct watch *watch, enum watch_change change, const cJSON *object);
    /* Runs once, unless the watch is stopped. An ERROR event arrives as its outcome. */
    void (*ended)(struct watch *watch, const struct kube_response *response);

    char *version; /* up to which it has delivered */
    struct splitter splitter;
    struct kube_call *call;
};

/* The server is asked to end it after `timeout`. A little later it counts as dead. */
void watch_start(struct watch *watch, const char *version, duration timeout, duration answer_within);
void watch_stop(struct watch *watch);
