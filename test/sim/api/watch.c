/* Turns changes into events, and queues them without printing or copying an object. */
#include "test/sim/api/watch.h"

#include "base/text.h"
#include "test/sim/api/call.h"
#include "test/sim/api/selector.h"
#include "test/sim/api/status.h"

#include <inttypes.h>

#define BOOKMARK_PERIOD MINUTE
#define LAST_BOOKMARK_LEAD (2 * SECOND)

enum queued_type { QUEUED_ADDED, QUEUED_MODIFIED, QUEUED_DELETED, QUEUED_BOOKMARK, QUEUED_ERROR };

struct queued_event {
    enum queued_type type;
    const struct api_object *object; /* or NULL */
    int64_t version;
};

struct api_watch {
    struct list_node node; /* in no list once the stream has ended */
    struct api_watch_options options;
    const struct api_storage *storage;
    const struct api_kind *kind;
    char *namespace;
    struct api_selector *selector;
    enum api_form form;
    int64_t from;
    int64_t replayed_to; /* the last change that was looked at on opening, whether it matched or not */
    instant ends_at;
    struct timer timeout, bookmark;
    struct queued_event *queue;
    size_t first, end, capacity;
};

/* Tells whether the queue was empty. */
static bool push(struct api_watch *watch, enum queued_type type, const struct api_object *object, int64_t version)
{
    if (watch->end == watch->capacity) {
        watch->capacity = MAX(16, 2 * watch->capacity);
        watch->queue = memory_resize(watch->queue, watch->capacity * sizeof *watch->queue);
    }
    watch->queue[watch->end++] = (struct queued_event){type, api_object_retain(object), version};
    return watch->end == 1;
}

static void notify(const struct api_watch *watch)
{
    if (watch->options.ready)
        watch->options.ready(watch->options.context);
}

static bool shows(const struct api_watch *watch, const struct api_object *object)
{
    return object && (!watch->namespace || text_equal(watch->namespace, object->namespace)) &&
           api_selector_matches(watch->selector, object);
}

/* Tells whether the owner must be notified. */
static bool offer(struct api_watch *watch, const struct api_change *change)
{
    if (change->version <= watch->from)
        return false;
    bool shown_before = shows(watch, change->before);
    if (shows(watch, change->after))
        return push(watch, shown_before ? QUEUED_MODIFIED : QUEUED_ADDED, change->after, change->version);
    return shown_before && push(watch, QUEUED_DELETED, change->before, change->version);
}

static void replay(void *context, const struct api_change *change)
{
    offer(context, change);
}

static bool offer_existing(void *context, const struct api_object *object)
{
    if (shows(context, object))
        push(context, QUEUED_ADDED, object, object->version);
    return true;
}

void api_watch_dispatch(const struct list *peers, const struct api_change *change)
{
    list_for_each(watch, peers, struct api_watch, node) {
        if (offer(watch, change))
            notify(watch);
    }
}

static void stop(struct api_watch *watch)
{
    list_remove(&watch->node);
    timer_stop(&watch->timeout);
    timer_stop(&watch->bookmark);
}

static void on_timeout(struct timer *timer)
{
    struct api_watch *watch = container_of(timer, struct api_watch, timeout);
    stop(watch);
    if (!watch->end)
        notify(watch);
}

static void plan_bookmark(struct api_watch *watch)
{
    duration until_last = watch->ends_at - LAST_BOOKMARK_LEAD - clock_monotonic(watch->bookmark.process);
    if (until_last > 0)
        timer_start(&watch->bookmark, MIN(until_last, BOOKMARK_PERIOD));
}

static void on_bookmark_due(struct timer *timer)
{
    struct api_watch *watch = container_of(timer, struct api_watch, bookmark);
    int64_t version = watch->options.stale_bookmarks ? api_storage_kind_version(watch->storage, watch->kind)
                                                     : api_storage_version(watch->storage);
    plan_bookmark(watch);
    if (version > watch->replayed_to && push(watch, QUEUED_BOOKMARK, NULL, version))
        notify(watch);
}

struct api_watch *api_watch_open(const struct api_call *call, const struct api_watch_options *options)
{
    struct api_selector *selector = api_selector_new(call->kind, call->labels, call->fields);
    if (!selector)
        return NULL;
    struct api_watch *watch = memory_new(struct api_watch);
    *watch = (struct api_watch){
        .options = *options,
        .storage = call->storage,
        .kind = call->kind,
        .namespace = text_copy(call->namespace),
        .selector = selector,
        .form = api_call_form(call, API_FORM_WHOLE),
        .from = call->version,
        .replayed_to = MAX(call->version, api_storage_kind_version(call->storage, call->kind)),
        .ends_at = NEVER,
    };
    timer_init(&watch->timeout, call->process, on_timeout);
    timer_init(&watch->bookmark, call->process, on_bookmark_due);
    if (call->version == API_ANY_VERSION) {
        watch->from = api_storage_version(call->storage);
        api_storage_walk(call->storage, (struct api_range){call->kind, .version = watch->from}, offer_existing, watch);
    }
    if (watch->from < api_storage_oldest(call->storage)) {
        push(watch, QUEUED_ERROR, NULL, api_storage_oldest(call->storage));
        return watch;
    }
    api_storage_replay(call->storage, call->kind, watch->from, replay, watch);
    list_append(options->peers, &watch->node);
    if (call->timeout_seconds > 0) {
        watch->ends_at = clock_monotonic(call->process) + call->timeout_seconds * SECOND;
        timer_start(&watch->timeout, call->timeout_seconds * SECOND);
    }
    if (call->bookmarks)
        plan_bookmark(watch);
    return watch;
}

static void print_bookmark(struct buffer *out, const struct api_watch *watch, int64_t version)
{
    bool partial = watch->form == API_FORM_METADATA;
    buffer_printf(out, "{\"kind\":\"%s\",\"apiVersion\":\"%s\",\"metadata\":{\"resourceVersion\":\"%" PRId64 "\"}}",
                  partial ? "PartialObjectMetadata" : watch->kind->name,
                  partial ? "meta.k8s.io/v1" : watch->kind->api_version, version);
}

bool api_watch_read(struct api_watch *watch, struct buffer *out)
{
    static const char *const names[] = {"ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"};
    if (!watch->end)
        return false;
    struct queued_event event = watch->queue[watch->first++];
    if (watch->first == watch->end)
        watch->first = watch->end = 0;
    buffer_append_text(out, "{\"type\":\"");
    buffer_append_text(out, names[event.type]);
    buffer_append_text(out, "\",\"object\":");
    if (event.type == QUEUED_ERROR)
        api_status_failure(out, 410, "Expired", "too old resource version: %" PRId64 " (%" PRId64 ")", watch->from,
                           event.version);
    else if (event.type == QUEUED_BOOKMARK)
        print_bookmark(out, watch, event.version);
    else
        api_object_print(out, event.object, watch->form, event.version);
    buffer_append_text(out, "}\n");
    api_object_release(event.object);
    return true;
}

bool api_watch_ended(const struct api_watch *watch)
{
    return !watch->node.list && !watch->end;
}

void api_watch_close(struct api_watch *watch)
{
    if (!watch)
        return;
    stop(watch);
    for (size_t i = watch->first; i < watch->end; i++)
        api_object_release(watch->queue[i].object);
    api_selector_free(watch->selector);
    free(watch->queue);
    free(watch->namespace);
    free(watch);
}
