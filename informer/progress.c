#include "informer/progress.h"

#include "base/metrics.h"
#include "base/random.h"
#include "base/text.h"
#include "informer/progress_plan.h"
#include "kube/listing.h"

#define PROBE_PAGE_SIZE 64
#define AUDIT_PAGE_SIZE 500
/* Objects that a selector may pass over before its lists count as costly. */
#define UNRELATED_LIMIT 256
/* The server sends a bookmark 2 s before a watch's deadline, and none if the watch is any shorter. */
#define BOOKMARK_WATCH_TIMEOUT (3 * SECOND)
/* Short, to find a dead connection while someone still waits. It doubles, so that a slow server gets through. */
#define FIRST_ANSWER_WITHIN (2 * SECOND)
#define LAST_ANSWER_WITHIN (30 * SECOND)

static const struct metric bookmark_requests = {"berth_cache_bookmark_requests_total",
                                                "Short watches opened to get a bookmark for waiting readers.",
                                                METRIC_COUNTER,
                                                {"resource"}};
static const struct metric comparisons = {"berth_cache_freshness_lists_total",
                                          "Metadata lists made for waiting readers: of one page, or of everything.",
                                          METRIC_COUNTER,
                                          {"resource", "extent"}};

/* A metadata LIST that is compared with the store as it arrives. */
struct store_comparison {
    struct progress *progress;
    struct kube_listing *listing; /* NULL unless it is under way */
    size_t matches;
    bool differs;
};

struct progress {
    struct process *process;
    const struct kube_collection *collection;
    const struct store *store;
    struct reflector *reflector;
    struct waiters *waiters;
    struct timer timer;
    instant paused_until;
    unsigned failures;

    struct store_comparison probe;
    enum progress_probe probe_kind;
    struct kube_collection probed;
    char *probe_began_at;  /* the store's version then */
    char *named_namespace; /* for PROGRESS_PROBE_VERSION */
    bool crowded;
    instant counted_at;

    struct kube_watch *watch;
    bool bookmarked;

    struct store_comparison audit;
    instant audited_at;
    unsigned audit_failures; /* counted apart, because a quick probe says nothing of how long an audit takes */

    struct series *probes, *bookmark_requests, *audits;
};

static void note_outcome(struct progress *progress, const struct kube_response *response)
{
    if (response->outcome == KUBE_OK) {
        progress->failures = 0;
    } else {
        duration backoff = random_backoff(progress->process, ++progress->failures, PROGRESS_PERIOD, SECOND / 2);
        progress->paused_until = clock_monotonic(progress->process) + MAX(backoff, response->retry_after);
    }
    progress_reconsider(progress);
}

static duration answer_within(const struct progress *progress, unsigned failures)
{
    return random_backoff(progress->process, failures + 1, FIRST_ANSWER_WITHIN, LAST_ANSWER_WITHIN);
}

static void compare_item(void *context, struct kube_item item)
{
    struct store_comparison *comparison = context;
    if (store_match(comparison->progress->store, item.json))
        comparison->matches++;
    else
        comparison->differs = true;
}

/*
 * The store may have moved on while the list arrived, and that is safe. An object that matched did not change up to the
 * list's version. So it still matches, unless the store is past that version, and then advancing does nothing.
 */
static bool advance_if_equal(const struct store_comparison *comparison, const struct kube_listing_result *result)
{
    const struct progress *progress = comparison->progress;
    bool equal = result->whole && !comparison->differs && comparison->matches == store_count(progress->store);
    if (equal)
        reflector_advance(progress->reflector, result->version);
    return equal;
}

static void stop_comparison(struct store_comparison *comparison)
{
    kube_listing_stop(comparison->listing);
    *comparison = (struct store_comparison){comparison->progress};
}

static void start_comparison(struct store_comparison *comparison, const struct kube_collection *collection,
                             struct kube_listing_options options)
{
    stop_comparison(comparison);
    options.metadata_only = true;
    options.context = comparison;
    comparison->listing = kube_listing_start(collection, &options);
}

/* The server looks a name up directly only within a namespace. Any namespace will do, so the last one seen is kept. */
static void note_namespace(void *context, struct kube_item item)
{
    struct progress *progress = ((struct store_comparison *)context)->progress;
    text_replace(&progress->named_namespace, json_string(json_at(item.json, "metadata", "namespace"), NULL));
}

static void on_probed(void *context, const struct kube_response *response, const struct kube_listing_result *result);

static void start_probe(struct progress *progress, enum progress_probe kind)
{
    bool compares = kind == PROGRESS_PROBE_PAGE;
    progress->probe_kind = kind;
    progress->probed = *progress->collection;
    if (kind == PROGRESS_PROBE_COUNT) {
        progress->probed.selectors = "";
    } else if (kind == PROGRESS_PROBE_VERSION) {
        progress->probed.namespace = progress->named_namespace;
        progress->probed.selectors = "&fieldSelector=metadata.name%3Dnone";
    }
    text_replace(&progress->probe_began_at, store_version(progress->store));
    start_comparison(&progress->probe, &progress->probed,
                     (struct kube_listing_options){.page_size = compares ? PROBE_PAGE_SIZE : 1,
                                                   .first_page_only = true,
                                                   .answer_within = answer_within(progress, progress->failures),
                                                   .item = compares ? compare_item : note_namespace,
                                                   .done = on_probed});
}

static void note_count(struct progress *progress, int64_t remaining)
{
    progress->crowded = remaining < 0 || remaining >= (int64_t)store_count(progress->store) + UNRELATED_LIMIT;
    progress->counted_at = clock_monotonic(progress->process);
}

static void on_probed(void *context, const struct kube_response *response, const struct kube_listing_result *result)
{
    struct store_comparison *probe = context;
    struct progress *progress = probe->progress;
    probe->listing = NULL;
    /* The server has gone back, as after restoring etcd, so the store's version proves nothing and watches are mute. */
    if (result && version_compare(result->version, progress->probe_began_at) < 0) {
        reflector_relist(progress->reflector);
        result = NULL;
    }
    if (result && progress->probe_kind == PROGRESS_PROBE_COUNT) {
        note_count(progress, result->remaining);
        if (!progress->crowded && waiters_demand(progress->waiters).probing_since) {
            start_probe(progress, PROGRESS_PROBE_PAGE);
            return;
        }
    }
    if (result && progress->probe_kind == PROGRESS_PROBE_PAGE)
        advance_if_equal(probe, result);
    waiters_end_probe(progress->waiters, result ? result->version : NULL);
    note_outcome(progress, response);
}

static void on_audited(void *context, const struct kube_response *response, const struct kube_listing_result *result)
{
    struct store_comparison *audit = context;
    struct progress *progress = audit->progress;
    audit->listing = NULL;
    if (result && !advance_if_equal(audit, result) && waiters_demand(progress->waiters).behind_since &&
        !store_reached(progress->store, result->version))
        reflector_relist(progress->reflector);
    if (!result)
        progress->audit_failures++;
    else if (!waiters_demand(progress->waiters).unserved_since)
        progress->audit_failures = 0;
    note_outcome(progress, response);
}

static void start_audit(struct progress *progress)
{
    start_comparison(&progress->audit, progress->collection,
                     (struct kube_listing_options){.page_size = AUDIT_PAGE_SIZE,
                                                   .answer_within = answer_within(progress, progress->audit_failures),
                                                   .item = compare_item,
                                                   .done = on_audited});
}

static void on_event(void *context, const struct kube_watch_event *event)
{
    struct progress *progress = context;
    reflector_apply(progress->reflector, event);
    if (event->change == KUBE_WATCH_BOOKMARK) {
        progress->bookmarked = true;
        progress_reconsider(progress);
    }
}

static void on_watch_ended(void *context, const struct kube_response *response)
{
    struct progress *progress = context;
    progress->watch = NULL;
    if (response->outcome == KUBE_EXPIRED)
        reflector_relist(progress->reflector);
    note_outcome(progress, response);
}

static void stop_watch(struct progress *progress)
{
    kube_watch_stop(progress->watch);
    progress->watch = NULL;
}

static void start_watch(struct progress *progress)
{
    stop_watch(progress);
    progress->bookmarked = false;
    progress->watch = kube_watch_start(
        progress->collection, &(struct kube_watch_options){.version = store_version(progress->store),
                                                           .timeout = BOOKMARK_WATCH_TIMEOUT,
                                                           .answer_within = answer_within(progress, progress->failures),
                                                           .bookmarks = true,
                                                           .event = on_event,
                                                           .ended = on_watch_ended,
                                                           .context = progress});
}

static void act(struct progress *progress, const struct progress_view *view, const struct progress_plan *plan)
{
    if (plan->probe == PROGRESS_START) {
        start_probe(progress, progress_choose_probe(view));
        series_add(progress->probes, 1);
        waiters_begin_probe(progress->waiters);
    } else if (plan->probe == PROGRESS_STOP) {
        stop_comparison(&progress->probe);
        waiters_end_probe(progress->waiters, NULL);
    }

    if (plan->watch == PROGRESS_START) {
        start_watch(progress);
        series_add(progress->bookmark_requests, 1);
    } else if (plan->watch == PROGRESS_STOP) {
        stop_watch(progress);
    }

    if (plan->audit == PROGRESS_START) {
        start_audit(progress);
        series_add(progress->audits, 1);
        progress->audited_at = view->now;
    } else if (plan->audit == PROGRESS_STOP) {
        stop_comparison(&progress->audit);
    }

    if (plan->probe == PROGRESS_START || plan->watch == PROGRESS_START || plan->audit == PROGRESS_START)
        progress->paused_until = view->now + PROGRESS_PERIOD;
}

static void on_timer(struct timer *timer)
{
    struct progress *progress = container_of(timer, struct progress, timer);
    struct waiters_demand demand = waiters_demand(progress->waiters);
    struct progress_view view = {
        .now = clock_monotonic(progress->process),
        .paused_until = progress->paused_until,
        .relisting = reflector_relisting(progress->reflector),
        .unprobed_since = demand.unprobed_since,
        .own_write_since = demand.own_write_since,
        .behind_since = demand.behind_since,
        .unserved_since = demand.unserved_since,
        .probing = progress->probe.listing != NULL,
        .watching = progress->watch != NULL,
        .auditing = progress->audit.listing != NULL,
        .bookmarked = progress->bookmarked,
        .audited_at = progress->audited_at,
        .selective = *progress->collection->selectors,
        .crowded = progress->crowded,
        .counted_at = progress->counted_at,
    };
    struct progress_plan plan = progress_decide(&view);
    act(progress, &view, &plan);
    if (plan.wake_at)
        timer_start_by(timer, plan.wake_at - view.now);
}

void progress_reconsider(struct progress *progress)
{
    timer_start_by(&progress->timer, 0);
}

struct progress *progress_new(const struct kube_collection *collection, const struct store *store,
                              struct reflector *reflector, struct waiters *waiters)
{
    struct process *process = kube_client_process(collection->client);
    const char *resource = collection->type->plural;
    struct progress *progress = memory_new(struct progress);
    *progress = (struct progress){
        .process = process,
        .collection = collection,
        .store = store,
        .reflector = reflector,
        .waiters = waiters,
        .probe = {progress},
        .named_namespace = text_copy(collection->namespace),
        .audit = {progress},
        .probes = metric_series(process, &comparisons, resource, "page"),
        .audits = metric_series(process, &comparisons, resource, "all"),
        .bookmark_requests = metric_series(process, &bookmark_requests, resource),
    };
    timer_init(&progress->timer, process, on_timer);
    return progress;
}

void progress_free(struct progress *progress)
{
    stop_comparison(&progress->probe);
    stop_comparison(&progress->audit);
    stop_watch(progress);
    timer_stop(&progress->timer);
    free(progress->named_namespace);
    free(progress->probe_began_at);
    free(progress);
}
