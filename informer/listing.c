#include "informer/source.h"

#include "base/text.h"

/* The server's own limit for a request. */
#define PAGE_TIME_LIMIT MINUTE

static void request_page(struct listing *listing, const char *token);

static void finish(struct listing *listing, const struct kube_response *response)
{
    listing->call = NULL;
    splitter_reset(&listing->splitter);
    listing->done(listing, response);
}

static bool on_item(struct splitter *splitter, const cJSON *item)
{
    struct listing *listing = container_of(splitter, struct listing, splitter);
    listing->item(listing, item);
    return true;
}

static bool on_bytes(void *context, struct slice bytes)
{
    struct listing *listing = context;
    struct error error;
    if (splitter_feed(&listing->splitter, bytes, &error) == SPLIT_MORE)
        return true;
    finish(listing, &(struct kube_response){KUBE_UNAVAILABLE, error.message, .status = 200});
    return false;
}

static void on_page_end(void *context, const struct kube_response *response)
{
    struct listing *listing = context;
    AUTO_JSON cJSON *envelope = json_parse(buffer_slice(&listing->splitter.envelope));
    const char *version = json_string(json_at(envelope, "metadata", "resourceVersion"), "");
    const char *token = json_string(json_at(envelope, "metadata", "continue"), "");
    if (response->outcome != KUBE_OK) {
        finish(listing, response);
    } else if (!*version) {
        finish(listing, &(struct kube_response){KUBE_UNAVAILABLE, "the answer is not a whole list", .status = 200});
    } else if (*token && !listing->first_page_only) {
        request_page(listing, token);
    } else {
        text_replace(&listing->version, version);
        listing->whole = !*token;
        listing->remaining = json_integer(json_at(envelope, "metadata", "remainingItemCount"), *token ? -1 : 0);
        finish(listing, response);
    }
}

static void request_page(struct listing *listing, const char *token)
{
    const struct source *source = listing->source;
    AUTO_BUFFER struct buffer query = {0};
    buffer_printf(&query, "limit=%d%s%s", listing->page_size, source->selectors, *token ? "&continue=" : "");
    percent_encode(&query, slice_of(token));
    splitter_reset(&listing->splitter);
    struct kube_request request = {.type = source->type,
                                   .namespace = source->namespace,
                                   .query = query.data,
                                   .metadata_only = listing->metadata_only};
    struct kube_stream stream = {listing->answer_within, MIN(4 * listing->answer_within, PAGE_TIME_LIMIT),
                                 .read = on_bytes};
    listing->call = kube_open(source->client, &request, &stream, on_page_end, listing);
}

void listing_start(struct listing *listing)
{
    listing_stop(listing);
    listing->splitter = (struct splitter){.list = true, .item = on_item};
    request_page(listing, "");
}

void listing_stop(struct listing *listing)
{
    kube_call_abandon(listing->call);
    listing->call = NULL;
    splitter_reset(&listing->splitter);
    text_replace(&listing->version, NULL);
}
