#include "informer/progress.h"

#include "base/random.h"
#include "base/text.h"
#include "informer/state.h"

#define PROBE_PAGE_SIZE 64
#define AUDIT_PAGE_SIZE 500
/* Objects that a selector may pass over before its lists count as costly. */
#define UNRELATED_LIMIT 256
/* The server sends a bookmark 2 s before a watch's deadline, and none if the watch is any shorter. */
#define BOOKMARK_WATCH_TIMEOUT (3 * SECOND)
/* Short, to find a dead connection while the reader still waits. It doubles, so that a slow server gets through. */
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

static void note_outcome(struct informer *informer, const struct kube_response *response)
{
    struct progress *progress = &informer->progress;
    if (response->outcome == KUBE_OK) {
        progress->failures = 0;
    } else {
        duration backoff = random_backoff(informer->process, ++progress->failures, PROGRESS_PERIOD, SECOND / 2);
        progress->paused_until = clock_monotonic(informer->process) + MAX(backoff, response->retry_after);
    }
    progress_reconsider(informer);
}

static void compare_item(struct listing *listing, const cJSON *item)
{
    struct comparison *comparison = container_of(listing, struct comparison, listing);
    struct object_key key;
    if (store_holds(&comparison->informer->store, item, &key))
        comparison->matches++;
    else
        comparison->differs = true;
}

/*
 * The store may have moved on while the list arrived. An object that matched has not changed up to the list's version,
 * so it still matches unless the store is past that version, and then advancing does nothing.
 */
static bool advance_if_equal(struct comparison *comparison)
{
    struct informer *informer = comparison->informer;
    bool equal = comparison->listing.whole && !comparison->differs && comparison->matches == informer_count(informer);
    if (equal)
        informer_advance(informer, comparison->listing.version);
    return equal;
}

static duration answer_within(const struct process *process, unsigned failures)
{
    return random_backoff(process, failures + 1, FIRST_ANSWER_WITHIN, LAST_ANSWER_WITHIN);
}

static void start_comparison(struct comparison *comparison, unsigned failures)
{
    text_replace(&comparison->began_at, comparison->informer->version);
    comparison->matches = 0;
    comparison->differs = false;
    comparison->listing.answer_within =
        answer_within(kube_client_process(comparison->listing.source->client), failures);
    listing_start(&comparison->listing);
}

/* The server looks a name up directly only within a namespace. Any will do, and a kind that has none needs none. */
static void note_namespace(struct listing *listing, const cJSON *item)
{
    struct progress *progress = container_of(listing, struct progress, probe.listing);
    text_replace(&progress->one_name.namespace, json_string(json_at(item, "metadata", "namespace"), NULL));
}

static void start_probe(struct informer *informer, enum probe_kind kind)
{
    struct progress *progress = &informer->progress;
    const struct source *sources[] = {
        [PROBE_PAGE] = &informer->source, [PROBE_COUNT] = &progress->unselected, [PROBE_VERSION] = &progress->one_name};
    struct listing *listing = &progress->probe.listing;
    listing->source = sources[kind];
    listing->page_size = kind == PROBE_PAGE ? PROBE_PAGE_SIZE : 1;
    listing->item = kind == PROBE_PAGE ? compare_item : note_namespace;
    progress->probe_kind = kind;
    start_comparison(&progress->probe, progress->failures);
}

static void note_count(struct informer *informer, int64_t remaining)
{
    struct progress *progress = &informer->progress;
    progress->crowded = remaining < 0 || remaining >= (int64_t)informer_count(informer) + UNRELATED_LIMIT;
    progress->counted_at = clock_monotonic(informer->process);
}

static void on_probed(struct listing *listing, const struct kube_response *response)
{
    struct comparison *probe = container_of(listing, struct comparison, listing);
    const struct progress *progress = &probe->informer->progress;
    bool listed = response->outcome == KUBE_OK;
    /* The server has gone back, as after restoring etcd, so the store's version proves nothing and watches are mute. */
    if (listed && version_compare(listing->version, probe->began_at) < 0) {
        informer_relist(probe->informer);
        listed = false;
    }
    if (listed && progress->probe_kind == PROBE_COUNT) {
        note_count(probe->informer, listing->remaining);
        if (!progress->crowded && probe->informer->readers.probing.length) {
            start_probe(probe->informer, PROBE_PAGE);
            return;
        }
    }
    if (listed && progress->probe_kind == PROBE_PAGE)
        advance_if_equal(probe);
    readers_end_probe(probe->informer, listed ? listing->version : NULL);
    note_outcome(probe->informer, response);
}

static void on_audited(struct listing *listing, const struct kube_response *response)
{
    struct comparison *audit = container_of(listing, struct comparison, listing);
    struct informer *informer = audit->informer;
    if (response->outcome == KUBE_OK && !advance_if_equal(audit) && informer->readers.behind.length &&
        version_compare(informer->version, listing->version) < 0)
        informer_relist(informer);
    if (response->outcome != KUBE_OK)
        informer->progress.audit_failures++;
    else if (!informer->readers.unserved_since)
        informer->progress.audit_failures = 0;
    note_outcome(informer, response);
}

static void on_event(struct watch *watch, enum watch_change change, const cJSON *object)
{
    struct informer *informer = container_of(watch, struct informer, progress.watch);
    informer_apply(informer, watch, change, object);
    if (change == WATCH_BOOKMARK) {
        informer->progress.bookmarked = true;
        progress_reconsider(informer);
    }
}

static void on_watch_ended(struct watch *watch, const struct kube_response *response)
{
    struct informer *informer = container_of(watch, struct informer, progress.watch);
    if (response->outcome == KUBE_EXPIRED)
        informer_relist(informer);
    note_outcome(informer, response);
}

static void act(struct informer *informer, const struct progress_view *view, const struct progress_plan *plan)
{
    struct progress *progress = &informer->progress;
    if (plan->probe == PROGRESS_START) {
        start_probe(informer, progress_choose_probe(view));
        series_add(progress->probes, 1);
        readers_begin_probe(&informer->readers);
    } else if (plan->probe == PROGRESS_STOP) {
        listing_stop(&progress->probe.listing);
        readers_end_probe(informer, NULL);
    }

    if (plan->watch == PROGRESS_START) {
        progress->bookmarked = false;
        watch_start(&progress->watch, informer->version, BOOKMARK_WATCH_TIMEOUT,
                    answer_within(informer->process, progress->failures));
        series_add(progress->bookmark_requests, 1);
    } else if (plan->watch == PROGRESS_STOP) {
        watch_stop(&progress->watch);
    }

    if (plan->audit == PROGRESS_START) {
        start_comparison(&progress->audit, progress->audit_failures);
        series_add(progress->audits, 1);
        progress->audited_at = view->now;
    } else if (plan->audit == PROGRESS_STOP) {
        listing_stop(&progress->audit.listing);
    }

    if (plan->probe == PROGRESS_START || plan->watch == PROGRESS_START || plan->audit == PROGRESS_START)
        progress->paused_until = view->now + PROGRESS_PERIOD;
}

static void on_timer(struct timer *timer)
{
    struct informer *informer = container_of(timer, struct informer, progress.timer);
    const struct progress *progress = &informer->progress;
    const struct readers *readers = &informer->readers;
    struct progress_view view = {
        .now = clock_monotonic(informer->process),
        .paused_until = progress->paused_until,
        .relisting = informer->relisting,
        .unprobed_since = readers_since(&readers->unprobed),
        .own_write_since = readers_since(&readers->own_writes),
        .behind_since = readers_since(&readers->behind),
        .unserved_since = readers->unserved_since,
        .probing = progress->probe.listing.call != NULL,
        .watching = progress->watch.call != NULL,
        .auditing = progress->audit.listing.call != NULL,
        .bookmarked = progress->bookmarked,
        .audited_at = progress->audited_at,
        .selective = *informer->source.selectors,
        .crowded = progress->crowded,
        .counted_at = progress->counted_at,
    };
    struct progress_plan plan = progress_decide(&view);
    act(informer, &view, &plan);
    if (plan.wake_at)
        timer_start_by(timer, plan.wake_at - view.now);
}

void progress_reconsider(struct informer *informer)
{
    timer_start_by(&informer->progress.timer, 0);
}

void progress_init(struct informer *informer)
{
    const struct source *source = &informer->source;
    const char *resource = source->type->plural;
    informer->progress = (struct progress){
        .probe = {{.metadata_only = true, .first_page_only = true, .done = on_probed}, informer},
        .unselected = {source->client, source->type, source->namespace, ""},
        .one_name = {source->client, source->type, text_copy(source->namespace), "&fieldSelector=metadata.name%3Dnone"},
        .audit = {{source, AUDIT_PAGE_SIZE, .metadata_only = true, .item = compare_item, .done = on_audited}, informer},
        .watch = {source, on_event, on_watch_ended},
        .probes = metric_series(informer->process, &comparisons, resource, "page"),
        .audits = metric_series(informer->process, &comparisons, resource, "all"),
        .bookmark_requests = metric_series(informer->process, &bookmark_requests, resource),
    };
    timer_init(&informer->progress.timer, kube_client_process(source->client), on_timer);
}

void progress_stop(struct progress *progress)
{
    listing_stop(&progress->probe.listing);
    listing_stop(&progress->audit.listing);
    watch_stop(&progress->watch);
    timer_stop(&progress->timer);
    free(progress->one_name.namespace);
    free(progress->probe.began_at);
    free(progress->audit.began_at);
}
