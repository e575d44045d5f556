/*
 * Puts an informer together. The reflector fills the store, the waiters wait on the store, and the progress requester
 * helps the reflector along while they do.
 */
#include "informer/informer.h"

#include "base/text.h"
#include "informer/progress.h"

#define DEFAULT_WATCH_TIMEOUT (3 * MINUTE)

struct informer {
    struct kube_collection collection; /* owns its texts */
    struct store *store;
    struct reflector *reflector;
    struct waiters *waiters;
    struct progress *progress;
};

static void serve_waiters(void *context)
{
    waiters_note_version(((struct informer *)context)->waiters);
}

static void reconsider_progress(void *context)
{
    progress_reconsider(((struct informer *)context)->progress);
}

struct informer *informer_start(struct kube_client *client, const struct informer_options *options)
{
    struct buffer selectors = {0};
    if (options->label_selector)
        buffer_append_text(&selectors, "&labelSelector=");
    percent_encode(&selectors, slice_of(options->label_selector));
    if (options->name)
        buffer_append_text(&selectors, "&fieldSelector=metadata.name%3D");
    percent_encode(&selectors, slice_of(options->name));
    struct process *process = kube_client_process(client);
    struct informer *informer = memory_new(struct informer);
    informer->collection = (struct kube_collection){client, options->type, text_copy(options->namespace),
                                                    buffer_take(&selectors), options->busy};
    informer->store = store_new(process);
    informer->reflector = reflector_start(&(struct reflector_options){
        .collection = &informer->collection,
        .store = informer->store,
        .watch_timeout = options->watch_timeout ? MAX(options->watch_timeout, SECOND) : DEFAULT_WATCH_TIMEOUT,
        .optional = options->optional,
        .advanced = serve_waiters,
        .relisting_changed = reconsider_progress,
        .context = informer,
    });
    informer->waiters = waiters_new(process, informer->store, options->type, reconsider_progress, informer);
    informer->progress = progress_new(&informer->collection, informer->store, informer->reflector, informer->waiters);
    return informer;
}

void informer_free(struct informer *informer)
{
    if (!informer)
        return;
    progress_free(informer->progress);
    waiters_free(informer->waiters);
    reflector_free(informer->reflector);
    store_free(informer->store);
    free((char *)informer->collection.namespace);
    free((char *)informer->collection.selectors);
    free(informer);
}

const struct object_type *informer_type(const struct informer *informer)
{
    return informer->collection.type;
}

bool informer_synced(const struct informer *informer)
{
    return *store_version(informer->store);
}

const char *informer_refusal(const struct informer *informer)
{
    return reflector_refusal(informer->reflector);
}

duration informer_silence(const struct informer *informer)
{
    return reflector_silence(informer->reflector);
}

const char *informer_version(const struct informer *informer)
{
    return store_version(informer->store);
}

bool informer_reached(const struct informer *informer, const char *version)
{
    return store_reached(informer->store, version);
}

size_t informer_count(const struct informer *informer)
{
    return store_count(informer->store);
}

const void *informer_get(const struct informer *informer, const char *key)
{
    return store_get(informer->store, key);
}

const void *informer_next(const struct informer *informer, const void *object)
{
    return store_next(informer->store, object);
}

bool informer_scan(const struct informer *informer, struct map_scan *scan)
{
    return store_scan(informer->store, scan);
}

void informer_subscribe(struct informer *informer, struct informer_subscription *subscription,
                        void (*changed)(void *context, const void *before, const void *after), void *context)
{
    store_subscribe(informer->store, subscription, changed, context);
}

struct informer_index *informer_index(struct informer *informer, const char *(*value_of)(const void *object))
{
    return store_index(informer->store, value_of);
}

struct waiters *informer_waiters(struct informer *informer)
{
    return informer->waiters;
}
