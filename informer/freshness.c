/* The waits themselves. Serving one costs O(log n), however many there are. */
#include "informer/freshness.h"

#include "base/text.h"
#include "informer/state.h"

static const struct metric waiting = {
    "berth_cache_waiting_readers", "Readers waiting for a cache to be fresh.", METRIC_GAUGE, {"resource"}};
static const struct metric wait_times = {"berth_cache_wait_duration_seconds",
                                         "Time that served readers waited for a cache.",
                                         METRIC_HISTOGRAM,
                                         {"resource"}};
static const struct metric timeouts = {
    "berth_cache_wait_timeouts_total", "Waits for a cache that ran out.", METRIC_COUNTER, {"resource"}};

/* The waits for a change to one object. */
struct key_waits {
    struct map_node node;
    struct list waits;
    char key[];
};

struct freshness_wait {
    struct informer *informer;
    freshness_callback *callback;
    void *context;
    struct timer timer;
    struct list_node node;
    instant arrived;
    double began;
    bool served;

    char *target; /* NULL until it is known */
    struct heap_node by_target;

    const struct object *stale;
    struct list_node by_key;
};

static bool earlier_target(const struct heap_node *a, const struct heap_node *b)
{
    return version_compare(container_of(a, struct freshness_wait, by_target)->target,
                           container_of(b, struct freshness_wait, by_target)->target) < 0;
}

static void leave_requester(struct freshness_wait *wait)
{
    struct list *list = wait->node.list;
    heap_remove(&wait->informer->readers.by_target, &wait->by_target);
    list_remove(&wait->node);
    if (list && !list->length)
        progress_reconsider(wait->informer);
}

static void leave_key(struct freshness_wait *wait)
{
    if (!wait->by_key.list)
        return;
    struct key_waits *others = container_of(wait->by_key.list, struct key_waits, waits);
    list_remove(&wait->by_key);
    if (others->waits.length)
        return;
    map_remove(&wait->informer->readers.by_key, &others->node);
    free(others);
}

static void serve(struct freshness_wait *wait)
{
    leave_requester(wait);
    leave_key(wait);
    wait->served = true;
    timer_start(&wait->timer, 0);
}

void freshness_cancel(struct freshness_wait *wait)
{
    if (!wait)
        return;
    leave_requester(wait);
    leave_key(wait);
    timer_stop(&wait->timer);
    series_add(wait->informer->readers.waiting, -1);
    object_release(wait->stale);
    free(wait->target);
    free(wait);
}

static void on_timer(struct timer *timer)
{
    struct freshness_wait *wait = container_of(timer, struct freshness_wait, timer);
    struct informer *informer = wait->informer;
    AUTO_FREE char *failure = NULL;
    if (wait->served) {
        series_observe(informer->readers.served_after, clock_seconds(informer->process) - wait->began);
    } else {
        const char *wanted = wait->stale ? wait->stale->version : wait->target;
        series_add(informer->readers.timeouts, 1);
        failure = text_format("the cache of %s is not fresh: wanted %s%s, have %s", informer->source.type->plural,
                              wait->stale ? "a change after version "
                              : wanted    ? "version "
                                          : "the current version, which the API server did not tell",
                              wanted ? wanted : "", informer_synced(informer) ? informer->version : "none");
    }
    freshness_callback *callback = wait->callback;
    void *context = wait->context;
    freshness_cancel(wait);
    callback(context, failure);
}

static bool reached(const struct informer *informer, const char *version)
{
    return informer_synced(informer) && version_compare(informer->version, version) >= 0;
}

/* An object that is missing may be one that the store has yet to hear of. */
static bool superseded(const struct informer *informer, const struct object *stale)
{
    const struct object *current = informer_get(informer, stale->key);
    return current ? version_compare(current->version, stale->version) > 0 : reached(informer, stale->version);
}

void readers_note_version(struct informer *informer)
{
    for (struct freshness_wait *wait;
         (wait = heap_first(&informer->readers.by_target, struct freshness_wait, by_target)) &&
         reached(informer, wait->target);) {
        informer->readers.unserved_since = 0;
        /* With a fresh store and no change yet, requests would not help. */
        if (wait->stale && !superseded(informer, wait->stale))
            leave_requester(wait);
        else
            serve(wait);
    }
}

static void on_change(void *context, const void *before, const void *after)
{
    struct informer *informer = context;
    const struct object *changed = after ? after : before;
    struct key_waits *key_waits = map_get(&informer->readers.by_key, changed->key, struct key_waits, node);
    if (!key_waits)
        return;
    list_for_each(wait, &key_waits->waits, struct freshness_wait, by_key) {
        if (superseded(informer, wait->stale))
            serve(wait);
    }
}

static void aim(struct freshness_wait *wait, const char *version)
{
    text_replace(&wait->target, version);
    heap_put(&wait->informer->readers.by_target, &wait->by_target);
}

instant readers_since(const struct list *list)
{
    return list->length ? list_first(list, struct freshness_wait, node)->arrived : 0;
}

void readers_begin_probe(struct readers *readers)
{
    while (readers->unprobed.length || readers->own_writes.length) {
        bool own_write_is_older =
            !readers->unprobed.length ||
            (readers->own_writes.length && readers_since(&readers->own_writes) < readers_since(&readers->unprobed));
        list_append(&readers->probing, own_write_is_older ? readers->own_writes.first : readers->unprobed.first);
    }
}

void readers_end_probe(struct informer *informer, const char *version)
{
    struct readers *readers = &informer->readers;
    while (!version && readers->probing.last)
        list_prepend(&readers->unprobed, readers->probing.last);
    list_for_each(wait, &readers->probing, struct freshness_wait, node) {
        list_append(&readers->behind, &wait->node);
        if (!wait->target)
            aim(wait, version);
    }
    readers_note_version(informer);
    if (!readers->unserved_since)
        readers->unserved_since = readers_since(&readers->behind);
}

void readers_init(struct informer *informer)
{
    const char *resource = informer->source.type->plural;
    struct readers *readers = &informer->readers;
    readers->by_target.before = earlier_target;
    map_init(&readers->by_key, &informer->process->hash_seed);
    readers->waiting = metric_series(informer->process, &waiting, resource);
    readers->served_after = metric_series(informer->process, &wait_times, resource);
    readers->timeouts = metric_series(informer->process, &timeouts, resource);
    informer_subscribe(informer, &readers->subscription, on_change, informer);
}

static struct freshness_wait *wait_new(struct informer *informer, duration deadline, freshness_callback *callback,
                                       void *context)
{
    struct freshness_wait *wait = memory_new(struct freshness_wait);
    *wait = (struct freshness_wait){informer, callback, context, .arrived = clock_monotonic(informer->process),
                                    .began = clock_seconds(informer->process)};
    timer_init(&wait->timer, kube_client_process(informer->source.client), on_timer);
    timer_start(&wait->timer, deadline);
    series_add(informer->readers.waiting, 1);
    return wait;
}

static struct freshness_wait *join(struct freshness_wait *wait, struct list *list)
{
    list_append(list, &wait->node);
    if (list->length == 1)
        progress_reconsider(wait->informer);
    return wait;
}

struct freshness_wait *freshness_wait_now(struct informer *informer, duration deadline, freshness_callback *callback,
                                          void *context)
{
    return join(wait_new(informer, deadline, callback, context), &informer->readers.unprobed);
}

struct freshness_wait *freshness_wait_version(struct informer *informer, const char *version, duration deadline,
                                              freshness_callback *callback, void *context)
{
    struct freshness_wait *wait = wait_new(informer, deadline, callback, context);
    if (reached(informer, version)) {
        serve(wait);
        return wait;
    }
    aim(wait, version);
    return join(wait, &informer->readers.own_writes);
}

struct freshness_wait *freshness_wait_change(struct informer *informer, const struct object *stale, duration deadline,
                                             freshness_callback *callback, void *context)
{
    struct freshness_wait *wait = wait_new(informer, deadline, callback, context);
    wait->stale = object_retain(stale);
    if (superseded(informer, stale)) {
        serve(wait);
        return wait;
    }
    struct map *by_key = &informer->readers.by_key;
    struct key_waits *key_waits = map_get(by_key, stale->key, struct key_waits, node);
    if (!key_waits) {
        size_t size = strlen(stale->key) + 1;
        key_waits = memory_zeroed(sizeof(*key_waits) + size);
        map_insert(by_key, &key_waits->node, memcpy(key_waits->key, stale->key, size));
    }
    list_append(&key_waits->waits, &wait->by_key);
    return join(wait, &informer->readers.own_writes);
}
