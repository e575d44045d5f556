#include "gateway/routing/pool_metrics.h"

#include "base/metrics.h"
#include "base/text.h"

static const struct metric answers = {"berth_gateway_requests_total",
                                      "Finished requests, by the class of their status.",
                                      METRIC_COUNTER,
                                      {"namespace", "pool", "code"}};
static const struct metric refusals = {"berth_gateway_refusals_total",
                                       "Requests that the gateway answered itself.",
                                       METRIC_COUNTER,
                                       {"namespace", "pool", "reason"}};
static const struct metric durations = {"berth_gateway_request_seconds",
                                        "Time on an instance, of requests other than sockets and streams.",
                                        METRIC_HISTOGRAM,
                                        {"namespace", "pool"}};
static const struct metric holds = {"berth_gateway_hold_seconds",
                                    "Time that held requests waited for an instance.",
                                    METRIC_HISTOGRAM,
                                    {"namespace", "pool"}};
static const struct metric in_flight_now = {
    "berth_gateway_requests_in_flight", "Requests and sockets on instances.", METRIC_GAUGE, {"namespace", "pool"}};
static const struct metric held_now = {
    "berth_gateway_requests_held", "Requests that wait for an instance.", METRIC_GAUGE, {"namespace", "pool"}};

struct pool_metrics {
    struct process *process;
    char *namespace, *pool;
    struct series *answers[6]; /* by the first digit of the status */
    struct series *refusals[REFUSAL_REASON_COUNT];
    struct series *durations, *holds, *in_flight, *held;
};

struct pool_metrics *pool_metrics_new(struct process *process, const struct object *pool)
{
    struct pool_metrics *metrics = memory_new(struct pool_metrics);
    metrics->process = process;
    if (!pool)
        return metrics;
    metrics->namespace = text_copy(pool->namespace);
    metrics->pool = text_copy(pool->name);
    metrics->durations = metric_series(process, &durations, pool->namespace, pool->name);
    metrics->holds = metric_series(process, &holds, pool->namespace, pool->name);
    metrics->in_flight = metric_series(process, &in_flight_now, pool->namespace, pool->name);
    metrics->held = metric_series(process, &held_now, pool->namespace, pool->name);
    return metrics;
}

void pool_metrics_free(struct pool_metrics *metrics)
{
    for (size_t i = 0; i < ARRAY_LENGTH(metrics->answers); i++)
        series_remove(metrics->answers[i]);
    for (size_t i = 0; i < ARRAY_LENGTH(metrics->refusals); i++)
        series_remove(metrics->refusals[i]);
    series_remove(metrics->durations);
    series_remove(metrics->holds);
    series_remove(metrics->in_flight);
    series_remove(metrics->held);
    free(metrics->namespace);
    free(metrics->pool);
    free(metrics);
}

static void count(const struct pool_metrics *metrics, struct series **series, const struct metric *metric,
                  const char *label)
{
    if (!*series)
        *series = metric_series(metrics->process, metric, metrics->namespace, metrics->pool, label);
    series_add(*series, 1);
}

void pool_metrics_count(struct pool_metrics *metrics, const struct request_outcome *outcome)
{
    static const char *const classes[] = {"none", "1xx", "2xx", "3xx", "4xx", "5xx"};
    int class = MIN(outcome->status / 100, 5);
    count(metrics, &metrics->answers[class], &answers, classes[class]);
    if (outcome->refused)
        count(metrics, &metrics->refusals[outcome->reason], &refusals, refusal_name(outcome->reason));
}

void pool_metrics_observe_hold(struct pool_metrics *metrics, double seconds)
{
    series_observe(metrics->holds, seconds);
}

void pool_metrics_observe_duration(struct pool_metrics *metrics, double seconds)
{
    series_observe(metrics->durations, seconds);
}

void pool_metrics_set_load(struct pool_metrics *metrics, int in_flight, int held)
{
    series_set(metrics->in_flight, in_flight);
    series_set(metrics->held, held);
}
