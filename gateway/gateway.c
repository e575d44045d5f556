#include "gateway/gateway.h"

#include "base/log.h"
#include "gateway/reporter.h"
#include "gateway/server.h"
#include "gateway/site.h"

#include <sys/resource.h>

/* Starting and leaving are short, so they look at their conditions on a timer. */
#define CHECK_INTERVAL 10
/* Until then a connection waits in the kernel's queue for the gateway to get ready, rather than being refused. */
#define START_GRACE (3 * SECOND)
#define CLOSE_TIMEOUT (2 * SECOND)
#define FLUSH_TIMEOUT (3 * SECOND)
/* For the API server, the admin endpoint and the loop. */
#define RESERVED_DESCRIPTORS 64

enum gateway_phase {
    GATEWAY_STARTING,
    GATEWAY_SERVING,
    GATEWAY_UNREADY,   /* still accepts, until the Service has noticed */
    GATEWAY_FINISHING, /* the requests that it has */
    GATEWAY_CLOSING,   /* the WebSockets that are left */
    GATEWAY_FLUSHING,  /* their activity */
    GATEWAY_DONE,
};

struct gateway {
    struct router router;
    struct server server;
    struct metrics_collector collector;
    enum gateway_phase phase;
    instant phase_ends_at; /* monotonic */
    struct timer timer;
    void (*done)(void *context);
    void *context;
};

static const struct metric connections = {
    "berth_gateway_connections", "Open connections, from clients and to instances.", METRIC_GAUGE, {"side"}};

size_t gateway_flags(struct gateway_settings *settings, struct flag flags[GATEWAY_MAX_FLAGS])
{
    *settings = (struct gateway_settings){
        .listen = ":8080",
        .shutdown_delay = 5 * SECOND,
        .shutdown_timeout = 20 * SECOND,
        .header_timeout = 10 * SECOND,
        /* Above the minute for which most proxies keep a connection, so that the one in front closes first. */
        .idle_timeout = 75 * SECOND,
        .stall_timeout = MINUTE,
        .answer_timeout = HOUR,
        .max_connections = 10000,
    };
    const struct flag known[] = {
        {"listen", "The address on which the gateway takes requests.", .text = &settings->listen},
        {"domain", "Hosts under this domain are routed by host.", .text = &settings->domain},
        {"max-connections", "The most client connections; more get 503.", .count = &settings->max_connections},
        {"header-timeout", "How long a client may take to send its headers.", .length = &settings->header_timeout},
        {"idle-timeout", "How long a connection is kept between requests.", .length = &settings->idle_timeout},
        {"stall-timeout", "How long a client may pause in sending a body or in reading an answer.",
         .length = &settings->stall_timeout},
        {"answer-timeout", "How long an instance may take to begin its answer.", .length = &settings->answer_timeout},
        {"shutdown-delay", "How long the gateway goes on accepting after SIGTERM.",
         .length = &settings->shutdown_delay},
        {"shutdown-timeout", "How long open requests and sockets may last after that.",
         .length = &settings->shutdown_timeout},
        {"access-log", "Log a line for each request.", .on = &settings->access_log},
    };
    _Static_assert(ARRAY_LENGTH(known) <= GATEWAY_MAX_FLAGS, "raise GATEWAY_MAX_FLAGS");
    memcpy(flags, known, sizeof known);
    return ARRAY_LENGTH(known);
}

/* Each client may need a second descriptor for its instance. */
static size_t affordable_connections(const struct process *process, size_t wanted)
{
    struct rlimit limit;
    rlim_t needed = 2 * wanted + RESERVED_DESCRIPTORS;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= needed)
        return wanted;
    struct rlimit raised = {MIN(needed, limit.rlim_max), limit.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0)
        limit = raised;
    if (limit.rlim_cur >= needed)
        return wanted;
    size_t affordable = (MAX(limit.rlim_cur, RESERVED_DESCRIPTORS + 2) - RESERVED_DESCRIPTORS) / 2;
    log_info(process, "the limit on open files lowers --max-connections", "files",
             log_number((int64_t)limit.rlim_cur).text, "connections", log_number((int64_t)affordable).text);
    return affordable;
}

static void enter(struct gateway *gateway, enum gateway_phase phase, duration length)
{
    gateway->phase = phase;
    gateway->phase_ends_at = clock_monotonic(gateway->router.process) + length;
    timer_start(&gateway->timer, 0);
}

static void check_start(struct gateway *gateway, bool overdue)
{
    const struct gateway_options *options = &gateway->router.options;
    if (informer_synced(options->pools) && informer_synced(options->pods) && informer_synced(options->resources))
        reporter_start(gateway->router.reporter);
    gateway->server.serving = reporter_registered(gateway->router.reporter);
    if (gateway->server.serving || overdue)
        server_accept(&gateway->server);
    if (!gateway->server.serving)
        return;
    log_info(gateway->router.process, "gateway ready", "port", log_number(gateway->server.port).text);
    enter(gateway, GATEWAY_SERVING, 0);
}

static void begin_close(struct gateway *gateway)
{
    if (gateway->server.busy.length)
        log_warn(gateway->router.process, "cutting requests that outlasted --shutdown-timeout", "count",
                 log_number((int64_t)gateway->server.busy.length).text);
    server_end_requests(&gateway->server);
    enter(gateway, GATEWAY_CLOSING, CLOSE_TIMEOUT);
}

static void begin_flush(struct gateway *gateway)
{
    server_close_clients(&gateway->server);
    router_flush(&gateway->router);
    reporter_withdraw(gateway->router.reporter);
    enter(gateway, GATEWAY_FLUSHING, FLUSH_TIMEOUT);
}

static void on_timer(struct timer *timer)
{
    struct gateway *gateway = container_of(timer, struct gateway, timer);
    bool overdue = clock_monotonic(gateway->router.process) >= gateway->phase_ends_at;
    if (gateway->phase == GATEWAY_SERVING)
        return;
    timer_start(timer, CHECK_INTERVAL);
    if (gateway->phase == GATEWAY_STARTING) {
        check_start(gateway, overdue);
    } else if (gateway->phase == GATEWAY_UNREADY && overdue) {
        server_stop_accepting(&gateway->server);
        enter(gateway, GATEWAY_FINISHING, gateway->server.settings->shutdown_timeout);
    } else if (gateway->phase == GATEWAY_FINISHING && (overdue || !server_connections(&gateway->server))) {
        begin_close(gateway);
    } else if (gateway->phase == GATEWAY_CLOSING && (overdue || !server_connections(&gateway->server))) {
        begin_flush(gateway);
    } else if (gateway->phase == GATEWAY_FLUSHING &&
               (overdue || (router_flushed(&gateway->router) && !reporter_registered(gateway->router.reporter)))) {
        if (!router_flushed(&gateway->router))
            log_warn(gateway->router.process, "leaving without having recorded all activity", "keys",
                     log_number((int64_t)gateway->router.tenants.count).text);
        gateway->phase = GATEWAY_DONE;
        timer_stop(timer);
        gateway->done(gateway->context);
    }
}

static void collect(struct metrics_collector *collector)
{
    struct gateway *gateway = container_of(collector, struct gateway, collector);
    series_set(metric_series(gateway->router.process, &connections, "client"),
               (double)server_connections(&gateway->server));
    series_set(metric_series(gateway->router.process, &connections, "instance"),
               (double)gateway->router.upstreams.count);
    map_for_each(site, &gateway->router.sites, struct site, node)
        meter_set_load(&site->meter, site->in_flight, site->held);
}

struct gateway *gateway_start(const struct gateway_options *options, struct error *error)
{
    const struct gateway_settings *settings = options->settings;
    if (!settings->header_timeout || !settings->idle_timeout || !settings->stall_timeout || !settings->answer_timeout) {
        error_set(error, "--header-timeout, --idle-timeout, --stall-timeout and --answer-timeout must be above zero");
        return NULL;
    }
    struct gateway *gateway = memory_new(struct gateway);
    router_init(&gateway->router, options,
                affordable_connections(kube_client_process(options->client), (size_t)settings->max_connections));
    if (!server_init(&gateway->server, &gateway->router, error)) {
        gateway_free(gateway);
        return NULL;
    }
    metrics_add_collector(gateway->router.process, &gateway->collector, collect);
    timer_init(&gateway->timer, gateway->router.process, on_timer);
    enter(gateway, GATEWAY_STARTING, START_GRACE);
    return gateway;
}

bool gateway_ready(const struct gateway *gateway)
{
    return server_ready(&gateway->server);
}

void gateway_shut_down(struct gateway *gateway, void (*done)(void *context), void *context)
{
    if (gateway->phase > GATEWAY_SERVING)
        return;
    gateway->done = done;
    gateway->context = context;
    gateway->server.leaving = true;
    enter(gateway, GATEWAY_UNREADY, gateway->server.serving ? gateway->server.settings->shutdown_delay : 0);
}

void gateway_free(struct gateway *gateway)
{
    if (!gateway)
        return;
    timer_stop(&gateway->timer);
    metrics_remove_collector(&gateway->collector);
    metric_reset(gateway->router.process, &connections);
    server_destroy(&gateway->server);
    router_destroy(&gateway->router);
    free(gateway);
}
