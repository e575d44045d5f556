#include "informer/source.h"

#include "base/text.h"
#include "kube/protocol.h"

#define DEADLINE_GRACE (3 * SECOND)

static bool end(struct watch *watch, const struct kube_response *response)
{
    watch->call = NULL;
    splitter_reset(&watch->splitter);
    watch->ended(watch, response);
    return false;
}

static bool end_with_status(struct watch *watch, const cJSON *status)
{
    AUTO_FREE char *body = json_print(status);
    struct error message;
    struct kube_response response = {
        .message = message.message,
        .body = slice_of(body),
        .status = MAX(json_int(json_at(status, "code"), 500), 400),
        .retry_after = MIN(json_int(json_at(status, "details", "retryAfterSeconds"), 0) * SECOND, MINUTE)};
    response.outcome = protocol_outcome(response.status, response.body, &message);
    return end(watch, &response);
}

static bool on_event(struct splitter *splitter, const cJSON *event)
{
    struct watch *watch = container_of(splitter, struct watch, splitter);
    const char *type = json_string(json_at(event, "type"), "");
    const cJSON *object = json_at(event, "object");
    const char *version = json_string(json_at(object, "metadata", "resourceVersion"), "");
    if (text_equal(type, "ERROR"))
        return end_with_status(watch, object);
    bool put = text_equal(type, "ADDED") || text_equal(type, "MODIFIED");
    bool removed = text_equal(type, "DELETED");
    if (!*version || !(put || removed || text_equal(type, "BOOKMARK")))
        return end(watch, &(struct kube_response){KUBE_UNAVAILABLE, "the answer is not a watch event", .status = 200});
    text_replace(&watch->version, version);
    watch->event(watch, put ? WATCH_PUT : removed ? WATCH_REMOVED : WATCH_BOOKMARK, object);
    return true;
}

static bool on_bytes(void *context, struct slice bytes)
{
    struct watch *watch = context;
    struct error error;
    if (!bytes.length)
        watch->event(watch, WATCH_OPENED, NULL);
    enum split_result result = splitter_feed(&watch->splitter, bytes, &error);
    if (result == SPLIT_MALFORMED)
        end(watch, &(struct kube_response){KUBE_UNAVAILABLE, error.message, .status = 200});
    return result == SPLIT_MORE;
}

static void on_end(void *context, const struct kube_response *response)
{
    end(context, response);
}

void watch_start(struct watch *watch, const char *version, duration timeout, duration answer_within)
{
    const struct source *source = watch->source;
    watch_stop(watch);
    watch->version = text_copy(version);
    watch->splitter.item = on_event;
    AUTO_BUFFER struct buffer query = {0};
    buffer_printf(&query,
                  "watch=true&allowWatchBookmarks=true&timeoutSeconds=%d%s&resourceVersion=", (int)(timeout / SECOND),
                  source->selectors);
    percent_encode(&query, slice_of(version));
    struct kube_request request = {.type = source->type, .namespace = source->namespace, .query = query.data};
    struct kube_stream stream = {answer_within, timeout + DEADLINE_GRACE, .watch = true, .read = on_bytes};
    watch->call = kube_open(source->client, &request, &stream, on_end, watch);
}

void watch_stop(struct watch *watch)
{
    kube_call_cancel(watch->call);
    watch->call = NULL;
    splitter_reset(&watch->splitter);
    text_replace(&watch->version, NULL);
}
