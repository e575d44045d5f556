#include "informer/waiters.h"

#include "base/metrics.h"
#include "base/text.h"

static const struct metric waiting = {
    "berth_cache_waiting_readers", "Readers waiting for a cache to be fresh.", METRIC_GAUGE, {"resource"}};
static const struct metric wait_times = {"berth_cache_wait_duration_seconds",
                                         "Time that served readers waited for a cache.",
                                         METRIC_HISTOGRAM,
                                         {"resource"}};
static const struct metric timeouts = {
    "berth_cache_wait_timeouts_total", "Waits for a cache that ran out.", METRIC_COUNTER, {"resource"}};

struct waiters {
    struct process *process;
    const struct store *store;
    const struct object_type *type;
    void (*demand_changed)(void *context);
    void *context;

    struct list unprobed, own_writes, probing, behind; /* each in order of arrival */
    instant unserved_since;
    struct heap by_target;
    struct map by_key;
    struct informer_subscription subscription;
    struct series *waiting, *served_after, *timeouts;
};

/* The waits for a change to one object. */
struct key_waits {
    struct map_node node;
    struct list waits;
    char key[];
};

struct freshness_wait {
    struct waiters *waiters;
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

static void leave_state(struct freshness_wait *wait)
{
    struct list *list = wait->node.list;
    heap_remove(&wait->waiters->by_target, &wait->by_target);
    list_remove(&wait->node);
    if (list && !list->length)
        wait->waiters->demand_changed(wait->waiters->context);
}

static void leave_key(struct freshness_wait *wait)
{
    if (!wait->by_key.list)
        return;
    struct key_waits *others = container_of(wait->by_key.list, struct key_waits, waits);
    list_remove(&wait->by_key);
    if (others->waits.length)
        return;
    map_remove(&wait->waiters->by_key, &others->node);
    free(others);
}

static void serve(struct freshness_wait *wait)
{
    leave_state(wait);
    leave_key(wait);
    wait->served = true;
    timer_start(&wait->timer, 0);
}

void waiters_remove(struct freshness_wait *wait)
{
    leave_state(wait);
    leave_key(wait);
    timer_stop(&wait->timer);
    series_add(wait->waiters->waiting, -1);
    object_release(wait->stale);
    free(wait->target);
    free(wait);
}

static void on_timer(struct timer *timer)
{
    struct freshness_wait *wait = container_of(timer, struct freshness_wait, timer);
    struct waiters *waiters = wait->waiters;
    AUTO_FREE char *failure = NULL;
    if (wait->served) {
        series_observe(waiters->served_after, clock_seconds(waiters->process) - wait->began);
    } else {
        const char *version = store_version(waiters->store);
        const char *wanted = wait->stale ? wait->stale->version : wait->target;
        series_add(waiters->timeouts, 1);
        failure = text_format("the cache of %s is not fresh: wanted %s%s, have %s", waiters->type->plural,
                              wait->stale ? "a change after version "
                              : wanted    ? "version "
                                          : "the current version, which the API server did not tell",
                              wanted ? wanted : "", *version ? version : "none");
    }
    freshness_callback *callback = wait->callback;
    void *context = wait->context;
    waiters_remove(wait);
    callback(context, failure);
}

/* A missing object proves nothing until the store has reached the stale version: it may not have arrived yet. */
static bool superseded(const struct waiters *waiters, const struct object *stale)
{
    const struct object *current = store_get(waiters->store, stale->key);
    return current ? version_compare(current->version, stale->version) > 0
                   : store_reached(waiters->store, stale->version);
}

void waiters_note_version(struct waiters *waiters)
{
    for (struct freshness_wait *wait; (wait = heap_first(&waiters->by_target, struct freshness_wait, by_target)) &&
                                      store_reached(waiters->store, wait->target);) {
        waiters->unserved_since = 0;
        /* The store is fresh and the object has not changed, so more requests would not help this wait. */
        if (wait->stale && !superseded(waiters, wait->stale))
            leave_state(wait);
        else
            serve(wait);
    }
}

static void on_change(void *context, const void *before, const void *after)
{
    struct waiters *waiters = context;
    const struct object *changed = after ? after : before;
    struct key_waits *key_waits = map_get(&waiters->by_key, changed->key, struct key_waits, node);
    if (!key_waits)
        return;
    list_for_each(wait, &key_waits->waits, struct freshness_wait, by_key) {
        if (superseded(waiters, wait->stale))
            serve(wait);
    }
}

static void set_target(struct freshness_wait *wait, const char *version)
{
    text_replace(&wait->target, version);
    heap_put(&wait->waiters->by_target, &wait->by_target);
}

static instant oldest_arrival(const struct list *list)
{
    return list->length ? list_first(list, struct freshness_wait, node)->arrived : 0;
}

struct waiters_demand waiters_demand(const struct waiters *waiters)
{
    return (struct waiters_demand){oldest_arrival(&waiters->unprobed), oldest_arrival(&waiters->own_writes),
                                   oldest_arrival(&waiters->probing), oldest_arrival(&waiters->behind),
                                   waiters->unserved_since};
}

void waiters_begin_probe(struct waiters *waiters)
{
    while (waiters->unprobed.length || waiters->own_writes.length) {
        bool own_write_is_older =
            !waiters->unprobed.length ||
            (waiters->own_writes.length && oldest_arrival(&waiters->own_writes) < oldest_arrival(&waiters->unprobed));
        list_append(&waiters->probing, own_write_is_older ? waiters->own_writes.first : waiters->unprobed.first);
    }
}

void waiters_end_probe(struct waiters *waiters, const char *version)
{
    while (!version && waiters->probing.last)
        list_prepend(&waiters->unprobed, waiters->probing.last);
    list_for_each(wait, &waiters->probing, struct freshness_wait, node) {
        list_append(&waiters->behind, &wait->node);
        if (!wait->target)
            set_target(wait, version);
    }
    waiters_note_version(waiters);
    if (!waiters->unserved_since)
        waiters->unserved_since = oldest_arrival(&waiters->behind);
}

struct waiters *waiters_new(struct process *process, struct store *store, const struct object_type *type,
                            void (*demand_changed)(void *context), void *context)
{
    struct waiters *waiters = memory_new(struct waiters);
    *waiters = (struct waiters){process, store, type, demand_changed, context, .by_target.before = earlier_target};
    map_init(&waiters->by_key, &process->hash_seed);
    waiters->waiting = metric_series(process, &waiting, type->plural);
    waiters->served_after = metric_series(process, &wait_times, type->plural);
    waiters->timeouts = metric_series(process, &timeouts, type->plural);
    store_subscribe(store, &waiters->subscription, on_change, waiters);
    return waiters;
}

void waiters_free(struct waiters *waiters)
{
    informer_unsubscribe(&waiters->subscription);
    free(waiters);
}

static struct freshness_wait *wait_new(struct waiters *waiters, duration deadline, freshness_callback *callback,
                                       void *context)
{
    struct freshness_wait *wait = memory_new(struct freshness_wait);
    *wait = (struct freshness_wait){waiters, callback, context, .arrived = clock_monotonic(waiters->process),
                                    .began = clock_seconds(waiters->process)};
    timer_init(&wait->timer, waiters->process, on_timer);
    timer_start(&wait->timer, deadline);
    series_add(waiters->waiting, 1);
    return wait;
}

static struct freshness_wait *join(struct freshness_wait *wait, struct list *list)
{
    list_append(list, &wait->node);
    if (list->length == 1)
        wait->waiters->demand_changed(wait->waiters->context);
    return wait;
}

struct freshness_wait *waiters_add_now(struct waiters *waiters, duration deadline, freshness_callback *callback,
                                       void *context)
{
    return join(wait_new(waiters, deadline, callback, context), &waiters->unprobed);
}

struct freshness_wait *waiters_add_version(struct waiters *waiters, const char *version, duration deadline,
                                           freshness_callback *callback, void *context)
{
    struct freshness_wait *wait = wait_new(waiters, deadline, callback, context);
    if (store_reached(waiters->store, version)) {
        serve(wait);
        return wait;
    }
    set_target(wait, version);
    return join(wait, &waiters->own_writes);
}

struct freshness_wait *waiters_add_change(struct waiters *waiters, const struct object *stale, duration deadline,
                                          freshness_callback *callback, void *context)
{
    struct freshness_wait *wait = wait_new(waiters, deadline, callback, context);
    wait->stale = object_retain(stale);
    if (superseded(waiters, stale)) {
        serve(wait);
        return wait;
    }
    struct map *by_key = &waiters->by_key;
    struct key_waits *key_waits = map_get(by_key, stale->key, struct key_waits, node);
    if (!key_waits) {
        size_t size = strlen(stale->key) + 1;
        key_waits = memory_zeroed(sizeof(*key_waits) + size);
        map_insert(by_key, &key_waits->node, memcpy(key_waits->key, stale->key, size));
    }
    list_append(&key_waits->waits, &wait->by_key);
    return join(wait, &waiters->own_writes);
}
