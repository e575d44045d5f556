#include "gateway/auth/jwks_cache.h"

#include "base/metrics.h"
#include "base/random.h"
#include "base/text.h"

#define SHORTEST_RETRY (2 * SECOND)
#define LONGEST_RETRY MINUTE

struct jwks_cache {
    struct process *process;
    struct fetcher *fetcher;
    struct map sources; /* by URL */
    struct list fetching, queued;
};

struct jwks_source {
    struct map_node node;
    struct list_node turn; /* in `fetching` or `queued` while a fetch is under way */
    struct jwks_cache *cache;
    size_t users;
    struct issuer_keys keys;
    struct sha256_hex digest; /* of the text that the keys came from */
    struct fetch *fetch;      /* or NULL */
    struct timer refresh;
    unsigned failures; /* in a row */
    bool demanded;
    instant next_demand_at; /* monotonic */
    struct log_throttle warnings;
    struct list waits;
    char url[];
};

struct jwks_wait {
    struct list_node node;
    struct timer timer;
    void (*done)(void *context);
    void *context;
};

static const struct metric fetches = {"berth_gateway_jwks_fetches_total",
                                      "Fetches of identity providers' key sets, by whether they gave usable keys.",
                                      METRIC_COUNTER,
                                      {"result"}};

static void on_fetched(void *context, const char *failure, struct slice body);

static void start_queued(struct jwks_cache *cache)
{
    while (cache->queued.length && cache->fetching.length < JWKS_MAX_FETCHES) {
        struct jwks_source *source = list_first(&cache->queued, struct jwks_source, turn);
        list_append(&cache->fetching, &source->turn);
        source->fetch =
            cache->fetcher->start(cache->fetcher, &(struct fetch_request){source->url, JWKS_MAX_SIZE,
                                                                          JWKS_FETCH_TIMEOUT, on_fetched, source});
    }
}

static void begin_fetch(struct jwks_source *source)
{
    if (source->demanded)
        source->next_demand_at = clock_monotonic(source->cache->process) + JWKS_DEMAND_INTERVAL;
    source->demanded = false;
    timer_stop(&source->refresh);
    list_append(&source->cache->queued, &source->turn);
    start_queued(source->cache);
}

static void end_fetch(struct jwks_source *source)
{
    source->fetch = NULL;
    list_remove(&source->turn);
    list_for_each(wait, &source->waits, struct jwks_wait, node) {
        list_remove(&wait->node);
        timer_start(&wait->timer, 0);
    }
    start_queued(source->cache);
}

static bool take_keys(struct jwks_source *source, struct slice text, struct error *error)
{
    struct sha256_hex digest = sha256_hex(text);
    /* A new version would have every cached token checked again. */
    if (text_equal(digest.text, source->digest.text))
        return true;
    struct jwks *set = jwks_parse(text, error);
    if (!set)
        return false;
    jwks_free(source->keys.set);
    source->keys = (struct issuer_keys){set, source->keys.version + 1};
    source->digest = digest;
    log_info(source->cache->process, "took an issuer's keys", "url", source->url, "keys",
             log_number((int64_t)jwks_count(set)).text);
    return true;
}

static void on_fetched(void *context, const char *failure, struct slice body)
{
    struct jwks_source *source = context;
    struct process *process = source->cache->process;
    struct error error;
    bool taken = failure ? error_set(&error, "%s", failure) : take_keys(source, body, &error);
    series_add(metric_series(process, &fetches, taken ? "success" : "failure"), 1);
    source->failures = taken ? 0 : source->failures + 1;
    if (!taken) {
        AUTO_FREE char *cause = text_format("%s: %s", source->url, error.message);
        log_warn_throttled(process, &source->warnings, "cannot fetch an issuer's keys", cause);
    }
    timer_start(&source->refresh, taken ? JWKS_REFRESH_INTERVAL
                                        : random_backoff(process, source->failures, SHORTEST_RETRY, LONGEST_RETRY));
    end_fetch(source);
}

static void on_refresh(struct timer *timer)
{
    begin_fetch(container_of(timer, struct jwks_source, refresh));
}

struct jwks_cache *jwks_cache_new(struct process *process, struct fetcher *fetcher)
{
    struct jwks_cache *cache = memory_new(struct jwks_cache);
    *cache = (struct jwks_cache){process, fetcher};
    map_init(&cache->sources, &process->hash_seed);
    return cache;
}

void jwks_cache_free(struct jwks_cache *cache)
{
    free(cache);
}

struct jwks_source *jwks_cache_acquire(struct jwks_cache *cache, const char *url)
{
    struct jwks_source *source = map_get(&cache->sources, url, struct jwks_source, node);
    if (!source) {
        size_t size = strlen(url) + 1;
        source = memory_zeroed(sizeof *source + size);
        source->cache = cache;
        timer_init(&source->refresh, cache->process, on_refresh);
        map_insert(&cache->sources, &source->node, memcpy(source->url, url, size));
        begin_fetch(source);
    }
    source->users++;
    return source;
}

void jwks_source_release(struct jwks_source *source)
{
    if (!source || --source->users)
        return;
    if (source->fetch)
        source->cache->fetcher->cancel(source->fetch);
    end_fetch(source);
    timer_stop(&source->refresh);
    map_remove(&source->cache->sources, &source->node);
    jwks_free(source->keys.set);
    free(source);
}

const struct issuer_keys *jwks_source_keys(const struct jwks_source *source)
{
    return &source->keys;
}

bool jwks_source_demand(struct jwks_source *source)
{
    if (source->turn.list)
        return true;
    duration too_soon = source->next_demand_at - clock_monotonic(source->cache->process);
    source->demanded = true;
    if (too_soon > 0)
        timer_start_by(&source->refresh, too_soon);
    else
        begin_fetch(source);
    return too_soon <= 0;
}

static void on_wait_over(struct timer *timer)
{
    AUTO_FREE struct jwks_wait *wait = container_of(timer, struct jwks_wait, timer);
    list_remove(&wait->node);
    wait->done(wait->context);
}

struct jwks_wait *jwks_source_wait(struct jwks_source *source, void (*done)(void *context), void *context)
{
    struct jwks_wait *wait = memory_new(struct jwks_wait);
    *wait = (struct jwks_wait){.done = done, .context = context};
    list_append(&source->waits, &wait->node);
    timer_init(&wait->timer, source->cache->process, on_wait_over);
    timer_start(&wait->timer, JWKS_FETCH_TIMEOUT);
    return wait;
}

void jwks_wait_cancel(struct jwks_wait *wait)
{
    if (!wait)
        return;
    list_remove(&wait->node);
    timer_stop(&wait->timer);
    free(wait);
}
