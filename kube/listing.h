/*
 * One consistent LIST, page by page and item by item. It does not retry.
 *
 * Callbacks run from the loop. `done` runs once, unless the listing is stopped first. The handle is void after either.
 */
#pragma once

#include "kube/collection.h"

struct kube_listing;

/* Valid during the callback. */
struct kube_listing_result {
    const char *version;
    bool whole;
    int64_t remaining; /* objects after a first page, or -1 if the server does not say */
};

struct kube_listing_options {
    int page_size;
    bool metadata_only, first_page_only;
    duration answer_within; /* for each page */
    /* Must not stop the listing. */
    void (*item)(void *context, struct kube_item item);
    /* `result` is NULL after a failure. */
    void (*done)(void *context, const struct kube_response *response, const struct kube_listing_result *result);
    void *context;
};

/* The collection must outlive the listing. */
struct kube_listing *kube_listing_start(const struct kube_collection *collection,
                                        const struct kube_listing_options *options);
/* Takes NULL. */
void kube_listing_stop(struct kube_listing *listing);
