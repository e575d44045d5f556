#include "kube/listing.h"

#include "base/text.h"
#include "kube/splitter.h"

/* The server's own limit for a request. */
#define PAGE_TIME_LIMIT MINUTE

struct kube_listing {
    const struct kube_collection *collection;
    struct kube_listing_options options;
    struct splitter splitter;
    struct kube_call *call;
};

static void request_page(struct kube_listing *listing, const char *token);

void kube_listing_stop(struct kube_listing *listing)
{
    if (!listing)
        return;
    kube_call_abandon(listing->call);
    splitter_reset(&listing->splitter);
    free(listing);
}

/* The call has answered, or is cancelled by the false that on_bytes is about to return. */
static void finish(struct kube_listing *listing, const struct kube_response *response,
                   const struct kube_listing_result *result)
{
    struct kube_listing_options options = listing->options;
    listing->call = NULL;
    kube_listing_stop(listing);
    options.done(options.context, response, result);
}

static void fail(struct kube_listing *listing, const char *cause)
{
    finish(listing, &(struct kube_response){KUBE_UNAVAILABLE, cause, .status = 200}, NULL);
}

static bool on_item(struct splitter *splitter, const cJSON *json)
{
    const struct kube_listing *listing = container_of(splitter, struct kube_listing, splitter);
    listing->options.item(listing->options.context, (struct kube_item){json, splitter->pruned});
    return true;
}

static bool on_bytes(void *context, struct slice bytes)
{
    struct kube_listing *listing = context;
    struct error error;
    if (splitter_feed(&listing->splitter, bytes, &error) == SPLIT_MORE)
        return true;
    fail(listing, error.message);
    return false;
}

static void on_page_end(void *context, const struct kube_response *response)
{
    struct kube_listing *listing = context;
    AUTO_JSON cJSON *envelope = json_parse(buffer_slice(&listing->splitter.envelope));
    const char *version = json_string(json_at(envelope, "metadata", "resourceVersion"), "");
    const char *token = json_string(json_at(envelope, "metadata", "continue"), "");
    int64_t remaining = json_integer(json_at(envelope, "metadata", "remainingItemCount"), *token ? -1 : 0);
    if (response->outcome != KUBE_OK)
        finish(listing, response, NULL);
    else if (!*version)
        fail(listing, "the answer is not a whole list");
    else if (*token && !listing->options.first_page_only)
        request_page(listing, token);
    else
        finish(listing, response, &(struct kube_listing_result){version, !*token, remaining});
}

static void request_page(struct kube_listing *listing, const char *token)
{
    const struct kube_collection *collection = listing->collection;
    const struct kube_listing_options *options = &listing->options;
    AUTO_BUFFER struct buffer query = {0};
    buffer_printf(&query, "limit=%d%s%s", options->page_size, collection->selectors, *token ? "&continue=" : "");
    percent_encode(&query, slice_of(token));
    splitter_reset(&listing->splitter);
    struct kube_request request = {.type = collection->type,
                                   .namespace = collection->namespace,
                                   .query = query.data,
                                   .metadata_only = options->metadata_only};
    struct kube_streaming streaming = {options->answer_within, MIN(4 * options->answer_within, PAGE_TIME_LIMIT),
                                       .receive = on_bytes};
    listing->call = kube_open(collection->client, &request, &streaming, on_page_end, listing);
}

struct kube_listing *kube_listing_start(const struct kube_collection *collection,
                                        const struct kube_listing_options *options)
{
    struct kube_listing *listing = memory_new(struct kube_listing);
    *listing = (struct kube_listing){collection, *options, {.list = true, .item = on_item}};
    request_page(listing, "");
    return listing;
}
