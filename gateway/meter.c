#include "gateway/meter.h"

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

void meter_init(struct meter *meter, struct process *process, const struct object *pool)
{
    *meter = (struct meter){
        .process = process,
        .namespace = text_copy(pool->namespace),
        .pool = text_copy(pool->name),
        .durations = metric_series(process, &durations, pool->namespace, pool->name),
        .holds = metric_series(process, &holds, pool->namespace, pool->name),
        .in_flight = metric_series(process, &in_flight_now, pool->namespace, pool->name),
        .held = metric_series(process, &held_now, pool->namespace, pool->name),
    };
}

void meter_destroy(struct meter *meter)
{
    for (size_t i = 0; i < ARRAY_LENGTH(meter->answers); i++)
        series_remove(meter->answers[i]);
    for (size_t i = 0; i < ARRAY_LENGTH(meter->refusals); i++)
        series_remove(meter->refusals[i]);
    series_remove(meter->durations);
    series_remove(meter->holds);
    series_remove(meter->in_flight);
    series_remove(meter->held);
    free(meter->namespace);
    free(meter->pool);
}

static void count(const struct meter *meter, struct series **series, const struct metric *metric, const char *label)
{
    struct process *process = meter->process;
    if (!*series)
        *series = metric_series(process, metric, meter->namespace, meter->pool, label);
    series_add(*series, 1);
}

void meter_count(struct meter *meter, const struct outcome *outcome)
{
    static const char *const classes[] = {"none", "1xx", "2xx", "3xx", "4xx", "5xx"};
    int class = MIN(outcome->status / 100, 5);
    count(meter, &meter->answers[class], &answers, classes[class]);
    if (outcome->refused)
        count(meter, &meter->refusals[outcome->reason], &refusals, refusal_name(outcome->reason));
}

void meter_set_load(struct meter *meter, int in_flight, int held)
{
    series_set(meter->in_flight, in_flight);
    series_set(meter->held, held);
}
