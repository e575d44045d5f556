#include "informer/reflector.h"

#include "base/log.h"
#include "base/metrics.h"
#include "base/random.h"
#include "base/text.h"
#include "informer/relist.h"
#include "kube/protocol.h"

#define WATCH_ANSWER_WITHIN (10 * SECOND)
/* Waits are held up by a relist, so a silent one is given up early. The limit doubles, for a server that is slow. */
#define LIST_ANSWER_WITHIN (5 * SECOND)
#define FIRST_BACKOFF 50
#define LAST_BACKOFF (3 * SECOND)
#define OPTIONAL_RETRY (30 * SECOND)
/* Two healthy watches of one collection deliver an event well within this of each other. */
#define STALL_GRACE 250
/* Single errors are routine. */
#define FAILURES_WORTH_A_LINE 5

static const struct metric ages = {
    "berth_cache_age_seconds", "Time since the server last told a cache anything.", METRIC_GAUGE, {"resource"}};
static const struct metric sizes = {"berth_cache_objects", "Objects in a cache.", METRIC_GAUGE, {"resource"}};
static const struct metric lists = {
    "berth_cache_lists_total", "Whole lists applied to a cache.", METRIC_COUNTER, {"resource"}};

struct reflector {
    struct reflector_options options;
    struct process *process;
    struct timer retry;
    unsigned failures;
    enum kube_outcome reported; /* the trouble that the log last told of */
    char *refusal;

    bool relisting;
    struct relist *relist;
    unsigned list_failures;

    struct kube_watch *watch;
    instant watch_began;
    bool watch_delivered;
    /* A second watch has brought this version. If this watch does not bring it too, it has stalled. */
    char *owed_version;
    struct timer stall_check;

    instant confirmed_at;
    struct metrics_collector collector;
};

static const char *resource_of(const struct reflector *reflector)
{
    return reflector->options.collection->type->plural;
}

static void report_trouble(struct reflector *reflector, const struct kube_response *response)
{
    const struct object_type *type = reflector->options.collection->type;
    /* The client logs one line for all kinds when the server is away or rejects the credentials. */
    bool told_by_client = protocol_server_is_away(response) || response->status == 401;
    bool routine = response->outcome == KUBE_UNAVAILABLE || response->outcome == KUBE_EXPIRED;
    if (response->outcome == KUBE_OK || told_by_client || reflector->reported == response->outcome ||
        (routine && (reflector->reported != KUBE_OK || reflector->failures < FAILURES_WORTH_A_LINE)))
        return;
    reflector->reported = response->outcome;
    if (reflector->options.optional && (response->outcome == KUBE_FORBIDDEN || response->outcome == KUBE_NOT_FOUND)) {
        log_info(reflector->process, "may not watch an optional resource; going on without it", "resource",
                 type->plural, "error", response->message);
        return;
    }
    const char *fix = "check the API server's health";
    if (response->outcome == KUBE_NOT_FOUND)
        fix = "install the CustomResourceDefinitions: kubectl apply -k manifests";
    else if (response->outcome == KUBE_FORBIDDEN)
        fix = "grant this account list and watch on the resource";
    log_error(reflector->process, "cannot watch a resource; retrying", "resource", type->plural, "apiVersion",
              type->api_version, "namespace", reflector->options.collection->namespace, "error", response->message,
              "fix", fix);
}

static void retry_after_failure(struct reflector *reflector, const struct kube_response *response)
{
    duration backoff = random_backoff(reflector->process, ++reflector->failures, FIRST_BACKOFF, LAST_BACKOFF);
    if (response->status == 403 || (response->status == 404 && reflector->options.optional)) {
        text_replace(&reflector->refusal, response->message);
        backoff = reflector->options.optional ? OPTIONAL_RETRY : backoff;
    }
    report_trouble(reflector, response);
    log_debug(reflector->process, "list or watch failed", "resource", resource_of(reflector), "error",
              response->message);
    timer_start(&reflector->retry, MAX(backoff, response->retry_after));
}

static void stop_watch(struct reflector *reflector)
{
    kube_watch_stop(reflector->watch);
    reflector->watch = NULL;
    timer_stop(&reflector->stall_check);
}

static void need_list(struct reflector *reflector)
{
    reflector->relisting = true;
    stop_watch(reflector);
    reflector->options.relisting_changed(reflector->options.context);
}

static void set_version(struct reflector *reflector, const char *version)
{
    store_set_version(reflector->options.store, version);
    reflector->confirmed_at = clock_cached(reflector->process);
}

/* Either watch may be the first to bring an event. */
static bool is_news(const struct reflector *reflector, const struct kube_watch_event *event)
{
    return event->change != KUBE_WATCH_OPENED && !reflector->relisting &&
           !store_reached(reflector->options.store, event->version);
}

static void apply(struct reflector *reflector, const struct kube_watch_event *event)
{
    struct store *store = reflector->options.store;
    set_version(reflector, event->version);
    if (event->change == KUBE_WATCH_PUT) {
        struct object *object = kube_item_decode(event->item, reflector->options.collection->type);
        if (object)
            store_put(store, object);
    } else if (event->change == KUBE_WATCH_REMOVED) {
        const cJSON *metadata = json_at(event->item.json, "metadata");
        struct object_key key =
            object_key(json_string(json_at(metadata, "namespace"), ""), json_string(json_at(metadata, "name"), ""));
        store_remove(store, key.text);
    }
    reflector->options.advanced(reflector->options.context);
}

static void on_event(void *context, const struct kube_watch_event *event)
{
    struct reflector *reflector = context;
    bool refused_before = reflector->reported == KUBE_NOT_FOUND || reflector->reported == KUBE_FORBIDDEN;
    reflector->watch_delivered |= event->change != KUBE_WATCH_OPENED;
    text_replace(&reflector->refusal, NULL);
    /* A refusal is over when a watch opens. Other trouble can come back inside the watch, so only an event ends it. */
    if (reflector->reported != KUBE_OK && (refused_before || reflector->watch_delivered)) {
        log_info(reflector->process, "watching a resource again", "resource", resource_of(reflector));
        reflector->reported = KUBE_OK;
    }
    if (is_news(reflector, event))
        apply(reflector, event);
}

static void on_watch_ended(void *context, const struct kube_response *response);

static void start_watch(struct reflector *reflector)
{
    /* Spread out, so that the watches of many processes do not all end together. */
    duration shortest = reflector->options.watch_timeout;
    duration timeout = shortest + (duration)(random_number(reflector->process) % (uint64_t)shortest);
    timer_stop(&reflector->retry);
    stop_watch(reflector);
    reflector->watch_began = clock_monotonic(reflector->process);
    reflector->watch_delivered = false;
    reflector->watch = kube_watch_start(reflector->options.collection,
                                        &(struct kube_watch_options){.version = store_version(reflector->options.store),
                                                                     .timeout = timeout,
                                                                     .answer_within = WATCH_ANSWER_WITHIN,
                                                                     .bookmarks = true,
                                                                     .event = on_event,
                                                                     .ended = on_watch_ended,
                                                                     .context = reflector});
}

static void on_watch_ended(void *context, const struct kube_response *response)
{
    struct reflector *reflector = context;
    bool opened = response->status == 200 || reflector->watch_delivered;
    bool lasted = clock_monotonic(reflector->process) - reflector->watch_began >= SECOND;
    bool worked = reflector->watch_delivered || (lasted && (opened || !response->status));
    reflector->watch = NULL;
    if (response->outcome == KUBE_EXPIRED || response->outcome == KUBE_NOT_FOUND)
        need_list(reflector);
    if (worked)
        reflector->failures = 0;
    if (worked && response->outcome == KUBE_OK)
        start_watch(reflector);
    else
        retry_after_failure(reflector, response);
}

static void on_stall_check(struct timer *timer)
{
    struct reflector *reflector = container_of(timer, struct reflector, stall_check);
    if (!reflector->watch || version_compare(kube_watch_version(reflector->watch), reflector->owed_version) < 0)
        start_watch(reflector);
}

static void on_relisted(void *context, const struct kube_response *response, const char *version)
{
    struct reflector *reflector = context;
    reflector->relist = NULL;
    if (response->outcome != KUBE_OK) {
        reflector->list_failures++;
        retry_after_failure(reflector, response);
        return;
    }
    /* Even to an earlier version: etcd may have been restored from a backup. */
    set_version(reflector, version);
    reflector->relisting = false;
    reflector->list_failures = 0;
    series_add(metric_series(reflector->process, &lists, resource_of(reflector)), 1);
    start_watch(reflector);
    reflector->options.advanced(reflector->options.context);
    reflector->options.relisting_changed(reflector->options.context);
}

static void on_retry(struct timer *timer)
{
    struct reflector *reflector = container_of(timer, struct reflector, retry);
    if (!reflector->relisting) {
        start_watch(reflector);
        return;
    }
    duration answer_within =
        random_backoff(reflector->process, reflector->list_failures + 1, LIST_ANSWER_WITHIN, MINUTE);
    reflector->relist =
        relist_start(reflector->options.collection, reflector->options.store, answer_within, on_relisted, reflector);
}

void reflector_apply(struct reflector *reflector, const struct kube_watch_event *event)
{
    if (!is_news(reflector, event))
        return;
    if (event->change != KUBE_WATCH_BOOKMARK && !timer_active(&reflector->stall_check)) {
        text_replace(&reflector->owed_version, event->version);
        timer_start(&reflector->stall_check, STALL_GRACE);
    }
    apply(reflector, event);
}

void reflector_advance(struct reflector *reflector, const char *version)
{
    if (reflector->relisting || version_compare(version, store_version(reflector->options.store)) < 0)
        return;
    set_version(reflector, version);
    reflector->options.advanced(reflector->options.context);
}

void reflector_relist(struct reflector *reflector)
{
    if (reflector->relisting)
        return;
    timer_start(&reflector->retry, 0);
    need_list(reflector);
}

bool reflector_relisting(const struct reflector *reflector)
{
    return reflector->relisting;
}

duration reflector_silence(const struct reflector *reflector)
{
    return clock_cached(reflector->process) - reflector->confirmed_at;
}

const char *reflector_refusal(const struct reflector *reflector)
{
    return reflector->refusal;
}

static void collect(struct metrics_collector *collector)
{
    const struct reflector *reflector = container_of(collector, struct reflector, collector);
    series_set(metric_series(reflector->process, &ages, resource_of(reflector)),
               (double)reflector_silence(reflector) / SECOND);
    series_set(metric_series(reflector->process, &sizes, resource_of(reflector)),
               (double)store_count(reflector->options.store));
}

struct reflector *reflector_start(const struct reflector_options *options)
{
    struct process *process = kube_client_process(options->collection->client);
    struct reflector *reflector = memory_new(struct reflector);
    *reflector = (struct reflector){*options, process, .relisting = true, .confirmed_at = clock_monotonic(process)};
    timer_init(&reflector->retry, process, on_retry);
    timer_init(&reflector->stall_check, process, on_stall_check);
    metrics_add_collector(process, &reflector->collector, collect);
    timer_start(&reflector->retry, 0);
    return reflector;
}

void reflector_free(struct reflector *reflector)
{
    relist_stop(reflector->relist);
    stop_watch(reflector);
    timer_stop(&reflector->retry);
    metrics_remove_collector(&reflector->collector);
    series_remove(metric_series(reflector->process, &ages, resource_of(reflector)));
    series_remove(metric_series(reflector->process, &sizes, resource_of(reflector)));
    free(reflector->owed_version);
    free(reflector->refusal);
    free(reflector);
}
