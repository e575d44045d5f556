/* The long-lived part: list, watch, resume, and list again when resuming fails. */
#include "informer/state.h"

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "kube/protocol.h"

#define DEFAULT_WATCH_TIMEOUT (3 * MINUTE)
#define WATCH_ANSWER_WITHIN (10 * SECOND)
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

static void report_trouble(struct informer *informer, const struct kube_response *response)
{
    const struct object_type *type = informer->source.type;
    /* The client speaks for all kinds when the server is away or rejects the credentials. */
    bool told_by_client = protocol_server_is_away(response) || response->status == 401;
    bool routine = response->outcome == KUBE_UNAVAILABLE || response->outcome == KUBE_EXPIRED;
    if (response->outcome == KUBE_OK || told_by_client || informer->reported == response->outcome ||
        (routine && (informer->reported != KUBE_OK || informer->failures < FAILURES_WORTH_A_LINE)))
        return;
    informer->reported = response->outcome;
    if (informer->optional && response->outcome == KUBE_FORBIDDEN) {
        log_info(informer->process, "may not watch an optional resource; going on without it", "resource", type->plural,
                 "error", response->message);
        return;
    }
    const char *fix = "check the API server's health";
    if (response->outcome == KUBE_NOT_FOUND)
        fix = "install the CustomResourceDefinitions: kubectl apply -k manifests";
    else if (response->outcome == KUBE_FORBIDDEN)
        fix = "grant this account list and watch on the resource";
    log_error(informer->process, "cannot watch a resource; retrying", "resource", type->plural, "apiVersion",
              type->api_version, "namespace", informer->source.namespace, "error", response->message, "fix", fix);
}

static void retry_after_failure(struct informer *informer, const struct kube_response *response)
{
    duration backoff = random_backoff(informer->process, ++informer->failures, FIRST_BACKOFF, LAST_BACKOFF);
    if (response->status == 403) {
        text_replace(&informer->refusal, response->message);
        backoff = informer->optional ? OPTIONAL_RETRY : backoff;
    }
    report_trouble(informer, response);
    log_debug(informer->process, "list or watch failed", "resource", informer->source.type->plural, "error",
              response->message);
    timer_start(&informer->retry, MAX(backoff, response->retry_after));
}

static void start_watch(struct informer *informer)
{
    /* Spread out, so that the watches of many processes do not all end together. */
    duration timeout =
        informer->watch_timeout + (duration)(random_number(informer->process) % (uint64_t)informer->watch_timeout);
    timer_stop(&informer->retry);
    timer_stop(&informer->stall_check);
    informer->watch_began = clock_monotonic(informer->process);
    informer->watch_delivered = false;
    watch_start(&informer->watch, informer->version, timeout, WATCH_ANSWER_WITHIN);
}

static void on_retry(struct timer *timer)
{
    struct informer *informer = container_of(timer, struct informer, retry);
    if (informer->relisting)
        relist_start(&informer->relist);
    else
        start_watch(informer);
}

static void need_list(struct informer *informer)
{
    informer->relisting = true;
    watch_stop(&informer->watch);
    timer_stop(&informer->stall_check);
    progress_reconsider(informer);
}

void informer_relist(struct informer *informer)
{
    if (informer->relisting)
        return;
    need_list(informer);
    timer_start(&informer->retry, 0);
}

static void set_version(struct informer *informer, const char *version)
{
    text_replace(&informer->version, version);
    informer->confirmed_at = clock_cached(informer->retry.process);
}

static void on_relisted(struct relist *relist, const struct kube_response *response)
{
    struct informer *informer = container_of(relist, struct informer, relist);
    if (response->outcome == KUBE_OK) {
        /* Even to an earlier version: etcd may have been restored from a backup. */
        set_version(informer, relist->listing.version);
        informer->relisting = false;
        series_add(metric_series(relist->step.process, &lists, informer->source.type->plural), 1);
        start_watch(informer);
        readers_note_version(informer);
        progress_reconsider(informer);
    } else {
        retry_after_failure(informer, response);
    }
    relist_stop(relist);
}

void informer_advance(struct informer *informer, const char *version)
{
    if (informer->relisting || version_compare(version, informer->version) < 0)
        return;
    set_version(informer, version);
    readers_note_version(informer);
}

static void on_stall_check(struct timer *timer)
{
    struct informer *informer = container_of(timer, struct informer, stall_check);
    if (!informer->watch.call || version_compare(informer->watch.version, informer->owed_version) < 0)
        start_watch(informer);
}

void informer_apply(struct informer *informer, struct watch *watch, enum watch_change change, const cJSON *object)
{
    if (change == WATCH_OPENED || informer->relisting || version_compare(watch->version, informer->version) <= 0)
        return;
    if (watch != &informer->watch && change != WATCH_BOOKMARK && !timer_active(&informer->stall_check)) {
        text_replace(&informer->owed_version, watch->version);
        timer_start(&informer->stall_check, STALL_GRACE);
    }
    set_version(informer, watch->version);
    if (change == WATCH_PUT) {
        struct object *decoded = splitter_decode(&watch->splitter, informer->source.type, object);
        if (decoded)
            store_put(&informer->store, decoded);
    } else if (change == WATCH_REMOVED) {
        const cJSON *metadata = json_at(object, "metadata");
        store_remove(&informer->store, object_key(json_string(json_at(metadata, "namespace"), ""),
                                                  json_string(json_at(metadata, "name"), ""))
                                           .text);
    }
    readers_note_version(informer);
}

static void on_event(struct watch *watch, enum watch_change change, const cJSON *object)
{
    struct informer *informer = container_of(watch, struct informer, watch);
    bool refused_before = informer->reported == KUBE_NOT_FOUND || informer->reported == KUBE_FORBIDDEN;
    informer->watch_delivered |= change != WATCH_OPENED;
    text_replace(&informer->refusal, NULL);
    /* Other trouble can come back inside a watch that opened well, so only an event ends it. */
    if (informer->reported != KUBE_OK && (refused_before || informer->watch_delivered)) {
        log_info(informer->process, "watching a resource again", "resource", informer->source.type->plural);
        informer->reported = KUBE_OK;
    }
    informer_apply(informer, watch, change, object);
}

static void on_watch_ended(struct watch *watch, const struct kube_response *response)
{
    struct informer *informer = container_of(watch, struct informer, watch);
    bool opened = response->status == 200 || informer->watch_delivered;
    bool lasted = clock_monotonic(informer->process) - informer->watch_began >= SECOND;
    bool worked = informer->watch_delivered || (lasted && (opened || !response->status));
    if (response->outcome == KUBE_EXPIRED || response->outcome == KUBE_NOT_FOUND)
        need_list(informer);
    if (worked)
        informer->failures = 0;
    if (worked && response->outcome == KUBE_OK)
        start_watch(informer);
    else
        retry_after_failure(informer, response);
}

static void collect(struct metrics_collector *collector)
{
    const struct informer *informer = container_of(collector, struct informer, collector);
    const char *resource = informer->source.type->plural;
    series_set(metric_series(informer->process, &ages, resource),
               (double)(clock_monotonic(informer->process) - informer->confirmed_at) / SECOND);
    series_set(metric_series(informer->process, &sizes, resource), (double)informer_count(informer));
}

struct informer *informer_start(struct kube_client *client, const struct informer_options *options)
{
    struct buffer selectors = {0};
    if (options->label_selector)
        buffer_append_text(&selectors, "&labelSelector=");
    percent_encode(&selectors, slice_of(options->label_selector));
    struct informer *informer = memory_new(struct informer);
    struct process *process = kube_client_process(client);
    *informer = (struct informer){
        .process = process,
        .store = {process, {&process->hash_seed}},
        .source = {client, options->type, text_copy(options->namespace), buffer_take(&selectors)},
        .version = text_copy(""),
        .watch = {&informer->source, on_event, on_watch_ended},
        .watch_timeout = options->watch_timeout ? MAX(options->watch_timeout, SECOND) : DEFAULT_WATCH_TIMEOUT,
        .optional = options->optional,
        .confirmed_at = clock_monotonic(process),
    };
    relist_init(&informer->relist, &informer->source, &informer->store, on_relisted);
    timer_init(&informer->retry, kube_client_process(client), on_retry);
    timer_init(&informer->stall_check, kube_client_process(client), on_stall_check);
    metrics_add_collector(informer->process, &informer->collector, collect);
    readers_init(informer);
    progress_init(informer);
    informer_relist(informer);
    return informer;
}

void informer_free(struct informer *informer)
{
    if (!informer)
        return;
    progress_stop(&informer->progress);
    relist_stop(&informer->relist);
    watch_stop(&informer->watch);
    timer_stop(&informer->retry);
    timer_stop(&informer->stall_check);
    metrics_remove_collector(&informer->collector);
    series_remove(metric_series(informer->process, &ages, informer->source.type->plural));
    series_remove(metric_series(informer->process, &sizes, informer->source.type->plural));
    store_free(&informer->store);
    free(informer->source.namespace);
    free((char *)informer->source.selectors);
    free(informer->version);
    free(informer->owed_version);
    free(informer->refusal);
    free(informer);
}

const struct object_type *informer_type(const struct informer *informer)
{
    return informer->source.type;
}

bool informer_synced(const struct informer *informer)
{
    return *informer->version;
}

const char *informer_refusal(const struct informer *informer)
{
    return informer->refusal;
}

const char *informer_version(const struct informer *informer)
{
    return informer->version;
}

size_t informer_count(const struct informer *informer)
{
    return informer->store.objects.count;
}

const void *informer_get(const struct informer *informer, const char *key)
{
    return store_get(&informer->store, key);
}

const void *informer_next(const struct informer *informer, const void *object)
{
    const struct object *current = object;
    return map_entry(map_next(&informer->store.objects, current ? &current->node : NULL), struct object, node);
}

void informer_subscribe(struct informer *informer, struct informer_subscription *subscription,
                        void (*changed)(void *context, const void *before, const void *after), void *context)
{
    *subscription = (struct informer_subscription){.changed = changed, .context = context};
    list_append(&informer->store.subscriptions, &subscription->node);
}

void informer_unsubscribe(struct informer_subscription *subscription)
{
    list_remove(&subscription->node);
}

struct informer_index *informer_index(struct informer *informer, const char *(*value_of)(const void *object))
{
    return store_index(&informer->store, value_of);
}
