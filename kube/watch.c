#include "kube/watch.h"

#include "base/text.h"
#include "kube/protocol.h"
#include "kube/splitter.h"

#define DEADLINE_GRACE (3 * SECOND)

struct kube_watch {
    struct kube_watch_options options;
    char *version;
    struct splitter splitter;
    struct kube_call *call;
};

void kube_watch_stop(struct kube_watch *watch)
{
    if (!watch)
        return;
    kube_call_cancel(watch->call);
    splitter_reset(&watch->splitter);
    free(watch->version);
    free(watch);
}

/* The call has answered, or is cancelled by the false that on_bytes is about to return. */
static void end(void *context, const struct kube_response *response)
{
    struct kube_watch *watch = context;
    struct kube_watch_options options = watch->options;
    watch->call = NULL;
    kube_watch_stop(watch);
    options.ended(options.context, response);
}

static void end_with_status(struct kube_watch *watch, const cJSON *status)
{
    AUTO_FREE char *body = json_print(status);
    struct error message;
    struct kube_response response = {
        .message = message.message,
        .body = slice_of(body),
        .status = MAX(json_int(json_at(status, "code"), 500), 400),
        .retry_after = MIN(json_int(json_at(status, "details", "retryAfterSeconds"), 0) * SECOND, MINUTE)};
    response.outcome = protocol_outcome(response.status, response.body, &message);
    end(watch, &response);
}

static bool on_event(struct splitter *splitter, const cJSON *json)
{
    struct kube_watch *watch = container_of(splitter, struct kube_watch, splitter);
    const char *type = json_string(json_at(json, "type"), "");
    const cJSON *object = json_at(json, "object");
    const char *version = json_string(json_at(object, "metadata", "resourceVersion"), "");
    if (text_equal(type, "ERROR")) {
        end_with_status(watch, object);
        return false;
    }
    bool put = text_equal(type, "ADDED") || text_equal(type, "MODIFIED");
    bool removed = text_equal(type, "DELETED");
    if (!*version || !(put || removed || text_equal(type, "BOOKMARK"))) {
        end(watch, &(struct kube_response){KUBE_UNAVAILABLE, "the answer is not a watch event", .status = 200});
        return false;
    }
    struct kube_watch_event event = {KUBE_WATCH_BOOKMARK, version, {object, splitter->pruned}};
    if (put || removed)
        event.change = put ? KUBE_WATCH_PUT : KUBE_WATCH_REMOVED;
    text_replace(&watch->version, version);
    watch->options.event(watch->options.context, &event);
    return true;
}

static bool on_bytes(void *context, struct slice bytes)
{
    struct kube_watch *watch = context;
    struct error error;
    if (!bytes.length)
        watch->options.event(watch->options.context, &(struct kube_watch_event){KUBE_WATCH_OPENED});
    enum split_result result = splitter_feed(&watch->splitter, bytes, &error);
    if (result == SPLIT_MALFORMED)
        end(watch, &(struct kube_response){KUBE_UNAVAILABLE, error.message, .status = 200});
    return result == SPLIT_MORE;
}

struct kube_watch *kube_watch_start(const struct kube_collection *collection, const struct kube_watch_options *options)
{
    struct kube_watch *watch = memory_new(struct kube_watch);
    *watch = (struct kube_watch){*options, text_copy(options->version), {.item = on_event}};
    AUTO_BUFFER struct buffer query = {0};
    buffer_printf(&query, "watch=true%s&timeoutSeconds=%d%s&resourceVersion=",
                  options->bookmarks ? "&allowWatchBookmarks=true" : "", (int)(options->timeout / SECOND),
                  collection->selectors);
    percent_encode(&query, slice_of(options->version));
    struct kube_request request = {.type = collection->type, .namespace = collection->namespace, .query = query.data};
    struct kube_streaming streaming = {options->answer_within, options->timeout + DEADLINE_GRACE, .watch = true,
                                       .busy = collection->busy, .receive = on_bytes};
    watch->call = kube_open(collection->client, &request, &streaming, end, watch);
    return watch;
}

const char *kube_watch_version(const struct kube_watch *watch)
{
    return watch->version;
}
